"""Noisy scores: detecting them, confirming a new best, and the run-off that ends a noisy run."""
