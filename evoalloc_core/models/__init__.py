"""Requests to language models, and their accounts."""
