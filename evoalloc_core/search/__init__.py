"""The evolutionary search, one generation at a time."""
