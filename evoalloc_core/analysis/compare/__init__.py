"""Comparing allocators over seeds: pure functions of plain curves."""
