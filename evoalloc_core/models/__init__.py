"""Requests to language models, and what they cost."""
