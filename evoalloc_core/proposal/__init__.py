"""Proposing candidates: the mutators that write them, and the policies that direct the mutators."""
