"""How long a worker that has failed is paused, and what the user is told of it."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from evoalloc_core.base.errors import EvoAllocError

FIRST_PAUSE, LONGEST_PAUSE = 1.0, 30.0
FORGOTTEN_AFTER = 60.0
"""Seconds of service after which a worker's next pause is a first one again."""
MOST_NAMED = 5


@dataclass
class Health:
    trouble: str = ""
    """Why the worker last failed, unless it has succeeded since."""
    failed_at: float = 0.0
    pause: float = 0.0

    @property
    def is_paused(self) -> bool:
        return bool(self.trouble) and time.monotonic() < self.failed_at + self.pause

    def fail(self, trouble: str) -> None:
        """Each pause is twice the last. Threads that fail together count once."""
        now = time.monotonic()
        if not self.is_paused:
            again = self.trouble or now < self.failed_at + self.pause + FORGOTTEN_AFTER
            self.pause = min(max(FIRST_PAUSE, 2 * self.pause), LONGEST_PAUSE) if again else FIRST_PAUSE
        self.trouble, self.failed_at = trouble, now

    def recovered(self) -> "Health":
        return replace(self, trouble="")


class Notices:
    """Tells of each worker's trouble once, and of its return, however often it is tried."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._told: set[tuple[str, str]] = set()
        self._out: set[str] = set()
        """The workers that the user believes to be paused."""
        self._waited = False

    def paused(self, address: str, trouble: str) -> None:
        if address in self._out or (address, trouble) in self._told or len(self._told) > MOST_NAMED:
            return
        self._told.add((address, trouble))
        if len(self._told) > MOST_NAMED:
            self._warn("More Dask workers are paused, and will be tried again. Their own logs say why.")
            return
        self._out.add(address)
        self._warn(f"The Dask worker {address} is paused, and will be tried again. {trouble}")

    def recovered(self, address: str, *, at_fault: bool) -> None:
        if address in self._out:
            self._out.remove(address)
            cause = "" if at_fault else " The trouble was a candidate's, which has failed."
            self._warn(f"The Dask worker {address} is back in service.{cause}")

    def waiting(self, limit: float, cause: str) -> None:
        if not self._waited:
            self._waited = True
            self._warn(f"Waiting up to {limit:g} s for a usable Dask worker. {cause}")


def explain(error: Exception) -> str:
    """What a worker raised, as a sentence about it."""
    if isinstance(error, ImportError):
        return f"It cannot import EvoAlloc ({error}). Install it there, with Dask."
    if isinstance(error, EvoAllocError):
        return str(error)
    return f"It failed with {type(error).__name__}: {str(error).rstrip('.')}."
