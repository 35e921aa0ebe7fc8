"""The time from the command to a score, for the three tools on the problem in `problem/world.py`."""
