"""How fast EvoAlloc is, beside OpenEvolve and ShinkaEvolve. The model is scripted. Linux only."""
