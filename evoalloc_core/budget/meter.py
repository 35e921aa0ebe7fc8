"""The limits on tokens, money and time. These cannot be reserved, so they are checked before each start."""

import threading
import time
from collections.abc import Callable

from evoalloc_core.base.errors import Interrupted, Paused
from evoalloc_core.budget.ledger import Ledger
from evoalloc_core.records.tables import LlmCall

SMALL_SHARE = 0.05
"""Until workers have cost this share of `max_cost`, it stops no evaluation: the proposal is paid for."""
_POLL = 0.2


class LimitReached(Exception):
    """A limit on tokens, money or time forbids new work. The argument is the limit's name."""


class Meter:
    """A run's clock, and a ledger that is charged for each request and result at once. Threads share it."""

    def __init__(
        self,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        max_time: float | None = None,
        hourly: float | None = None,
    ) -> None:
        """`hourly` is `evaluation.price`."""
        self._hourly = hourly
        self.max_tokens, self.max_cost, self.max_time = max_tokens, max_cost, max_time
        self.spent = Ledger()
        self.earlier_seconds = 0.0
        """The run's time before it was last resumed."""
        self.kept_dollars = 0.0
        """The part of `max_cost` that is kept for the holdout."""
        self.halted = threading.Event()
        """Set when the run shuts down."""
        self.pause_requested: Callable[[], bool] = lambda: False
        self._began = time.monotonic()
        self._lock = threading.Lock()

    @property
    def seconds(self) -> float:
        return self.earlier_seconds + time.monotonic() - self._began

    def charge(self, call: LlmCall) -> None:
        with self._lock:
            self.spent = self.spent.after([call])

    def charge_worker(self, seconds: float) -> None:
        with self._lock:
            self.spent = self.spent.plus(evaluation_seconds=seconds)

    def usage(self, *, spends_tokens: bool = True) -> dict[str, tuple[float, float]]:
        """What is spent and what is allowed, by the name of each limit that is set and that applies."""
        pairs = {"max_time": (self.seconds, self.max_time)}
        if spends_tokens:
            pairs["max_tokens"] = self.spent.limited_tokens, self.max_tokens
        dollars = self.spent.dollars(self._hourly)
        if spends_tokens or dollars - self.spent.dollars(None) > SMALL_SHARE * (self.max_cost or 0):
            pairs["max_cost"] = dollars, self.max_cost
        return {name: (spent, limit) for name, (spent, limit) in pairs.items() if limit is not None}

    def reached(self, share: float = 1, *, spends_tokens: bool = True) -> str | None:
        """The name of a limit of which this share is used up."""
        for name, (spent, limit) in self.usage(spends_tokens=spends_tokens).items():
            if spent >= share * (limit - self.kept_dollars * (name == "max_cost")):
                return name
        return None

    def check(self, *, spends_tokens: bool = True) -> None:
        """Raise unless something new may start."""
        self.check_running()
        if limit := self.reached(spends_tokens=spends_tokens):
            raise LimitReached(limit)

    def check_running(self) -> None:
        """Raise if the run is shutting down, or is to pause."""
        if self.halted.is_set():
            raise Interrupted
        if self.pause_requested():
            raise Paused

    def sleep(self, seconds: float) -> None:
        """Wait, unless `check_running` raises meanwhile."""
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self.halted.wait(min(left, _POLL))
            self.check_running()
