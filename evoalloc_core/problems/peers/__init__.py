"""Folders and configs of our peers, OpenEvolve, ShinkaEvolve and SkyDiscover. No config is executed."""
