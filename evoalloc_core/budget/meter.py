"""Tokens, money and time as they are spent, checked before anything new is started."""

import threading
import time

from evoalloc_core.base.errors import Interrupted


class LimitReached(Exception):
    """A limit on tokens, money or time forbids new work. The argument is the limit's name."""


class Meter:
    """Live totals of one run, shared by its threads."""

    def __init__(
        self, max_tokens: int | None = None, max_cost: float | None = None, max_time: float | None = None
    ) -> None:
        self.max_tokens, self.max_cost, self.max_time = max_tokens, max_cost, max_time
        self.tokens = 0
        self.cost = 0.0
        self.halted = threading.Event()
        """Set when the run shuts down. Wait on it instead of sleeping."""
        self._began, self._earlier = time.monotonic(), 0.0
        self._lock = threading.Lock()

    @property
    def seconds(self) -> float:
        return self._earlier + self.sitting_seconds

    @property
    def sitting_seconds(self) -> float:
        return time.monotonic() - self._began

    def add(self, tokens: int, cost: float | None, seconds: float = 0.0) -> None:
        """Count a request, or what an earlier sitting of the run spent."""
        with self._lock:
            self.tokens += tokens
            self.cost += cost or 0.0
            self._earlier += seconds

    def reached(self, *, spends_tokens: bool = True) -> str | None:
        """The name of a limit that is used up."""
        if self.max_time is not None and self.seconds >= self.max_time:
            return "max_time"
        if spends_tokens and self.max_tokens is not None and self.tokens >= self.max_tokens:
            return "max_tokens"
        if spends_tokens and self.max_cost is not None and self.cost >= self.max_cost:
            return "max_cost"
        return None

    def check(self, *, spends_tokens: bool = True) -> None:
        """Raise unless something new may start."""
        if self.halted.is_set():
            raise Interrupted
        if limit := self.reached(spends_tokens=spends_tokens):
            raise LimitReached(limit)
