"""The errors that a user is meant to read. Each message names the cause and the way out."""

SEED_FAILED = "The seed has no score"
"""Starts the error of a run that ended for that reason."""


class EvoAllocError(Exception):
    """A run cannot go on. What it has paid for is kept."""


class BadInput(EvoAllocError):
    """A flag, setting, file or query is wrong."""


class TransientError(EvoAllocError):
    """Trouble that may pass by itself, such as a provider's outage. Prefect retries the task that met it."""


class Interrupted(BaseException):
    """Raised in a run's threads once it is shutting down. It is no result, and is never recorded."""


class Paused(Interrupted):
    """Raised in place of starting anything, once the user has paused the run. What is in flight goes on."""
