"""Problem folders: reading a user's, and the built-in ones."""
