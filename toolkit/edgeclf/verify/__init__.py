"""The gate: exported models against their float baseline."""
