"""The threads inside a task. A failure halts the run, but results in flight may still reach the disk."""

import contextvars
import heapq
import itertools
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from evoalloc_core.base.errors import Interrupted, Paused, TransientError

T = TypeVar("T")
R = TypeVar("R")


def spawn(work: Callable[[], R], halted: threading.Event) -> Future[R]:
    """Start `work` on a daemon thread: unlike a pool's, it cannot hold up the exit after Ctrl-C.

    A failure sets `halted`. A transient one or a pause does not: the other threads finish, and a retry
    or a resume finds their work.
    """
    future: Future[R] = Future()

    def attempt() -> None:
        try:
            future.set_result(work())
        except BaseException as error:  # noqa: BLE001 - raised again by `gather`
            if not isinstance(error, TransientError | Paused):
                halted.set()
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(attempt,), daemon=True).start()
    return future


def gather(futures: Sequence[Future[R]]) -> list[R]:
    """Wait for all, then raise the failure that caused the halt rather than one that followed from it."""
    wait(futures)
    if errors := [error for future in futures if (error := future.exception())]:
        raise min(errors, key=lambda e: (isinstance(e, Interrupted), isinstance(e, TransientError)))
    return [future.result() for future in futures]


def fan_out(work: Callable[[T], R], items: Iterable[T], halted: threading.Event) -> list[R]:
    """`work` on all items at once. Runners and gateways bound their own concurrency."""
    return gather([spawn(partial(work, item), halted) for item in items])


class Turns:
    """Lets overlapping generations through one at a time. In order, one that fails keeps its turn."""

    def __init__(self, first: int, check: Callable[[], None]) -> None:
        """`check` raises if a turn is no longer worth waiting for."""
        self._next, self._check = first, check
        self._changed = threading.Condition()

    @contextmanager
    def take(self, generation: int, *, in_order: bool = True) -> Iterator[None]:
        with self._changed:
            while in_order and not self._changed.wait_for(lambda: self._next >= generation, timeout=0.1):
                self._check()
            yield
            self._next = max(self._next, generation + 1)
            self._changed.notify_all()


class Slots:
    """A semaphore that serves the oldest generation first, since all later ones wait for its commit."""

    def __init__(self, capacity: Callable[[], int]) -> None:
        self._capacity = capacity
        self._lock = threading.Lock()
        self._taken = 0
        self._queue: list[tuple[float, int, threading.Event]] = []
        self._tickets = itertools.count()
        self._busy, self._counted_at = 0.0, time.monotonic()

    @property
    def waiting(self) -> int:
        return len(self._queue)

    @property
    def spare(self) -> int:
        """The idle slots, less those who wait for one."""
        with self._lock:
            return self._capacity() - self._taken - len(self._queue)

    @property
    def busy_seconds(self) -> float:
        """For how long slots have been taken, added up."""
        with self._lock:
            return self._change(0)

    def acquire(self, rank: float) -> None:
        """Wait for a slot. The lowest `rank` is served first, and equal ones in order of arrival."""
        turn = threading.Event()
        with self._lock:
            heapq.heappush(self._queue, (rank, next(self._tickets), turn))
        self._hand_out()
        while not turn.wait(min(1, 0.05 * max(1, self.waiting))):  # all who wait look 20 times a second
            self._hand_out()  # nothing announces that a cluster has grown

    @contextmanager
    def take(self, rank: float) -> Iterator[None]:
        self.acquire(rank)
        try:
            yield
        finally:
            self.release()

    def take_if_idle(self) -> bool:
        """Take one that nobody wants. It must be released."""
        with self._lock:
            idle = not self._queue and self._taken < self._capacity()
            self._change(idle)
            return idle

    def release(self) -> None:
        self._hand_out(freed=1)

    def _hand_out(self, freed: int = 0) -> None:
        with self._lock:
            self._change(-freed)
            while self._queue and self._taken < self._capacity():
                self._change(1)
                heapq.heappop(self._queue)[-1].set()

    def _change(self, taken: int) -> float:
        now = time.monotonic()
        self._busy += self._taken * (now - self._counted_at)
        self._taken, self._counted_at = self._taken + taken, now
        return self._busy
