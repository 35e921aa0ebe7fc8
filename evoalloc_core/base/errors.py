"""The errors that a user is meant to read. Each message names the cause and the way out."""

SEED_FAILED = "The seed has no score"
"""Starts the error of a run that ended for that reason."""


class EvoAllocError(Exception):
    """A run cannot go on. What it has paid for is kept."""


class BadInput(EvoAllocError):
    """A flag, setting, file or query is wrong."""


class Interrupted(BaseException):
    """Raised in a run's threads once it is shutting down. It is no result, and is never recorded."""
