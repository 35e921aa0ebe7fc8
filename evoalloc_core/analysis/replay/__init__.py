"""Trying an allocator on recorded runs, with nothing executed."""
