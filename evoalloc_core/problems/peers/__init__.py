"""Folders and configs written for OpenEvolve, ShinkaEvolve and SkyDiscover. Configs are never executed."""
