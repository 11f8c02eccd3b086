"""What to remove from a network, and when to stop."""
