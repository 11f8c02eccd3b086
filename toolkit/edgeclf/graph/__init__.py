"""A network as plain layers and NumPy weights."""
