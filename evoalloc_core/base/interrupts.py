"""Ctrl-C that comes out of a library as another error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def unmasking_interrupts() -> Iterator[None]:
    """An error that followed from Ctrl-C leaves as `KeyboardInterrupt`.

    Python 3.11 wraps one that comes while it defines a class, and Prefect raises another in its clean-up.
    """
    earlier = sys.exception()
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause is not None and cause is not earlier:
            if isinstance(cause, KeyboardInterrupt):
                raise KeyboardInterrupt from None
            cause = cause.__context__
        raise
