"""The errors that a user is meant to read. Each message names the cause and the way out."""


class EvoAllocError(Exception):
    """A run cannot go on. What it has paid for is kept."""


class BadInput(EvoAllocError):
    """A flag, setting, file or query is wrong."""


class Interrupted(BaseException):
    """Raised in a run's threads once it is shutting down. It is no result, and is never recorded."""
