"""A small network of real KBN programs on loopback. scripts/run starts it."""
