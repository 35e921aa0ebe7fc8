"""EvoAlloc: evolve programs, and spend evaluation only where it pays."""
