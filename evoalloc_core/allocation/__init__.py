"""Deciding how much evaluation each candidate gets."""
