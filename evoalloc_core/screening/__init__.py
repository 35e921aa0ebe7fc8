"""Rejecting what cannot be worth an evaluation."""
