"""The method: search, allocation, evaluation, models and the built-in problems."""
