"""A semaphore that serves the oldest generation first, since all later ones wait for its commit."""

import heapq
import itertools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Slots:
    def __init__(self, capacity: Callable[[], int]) -> None:
        self._capacity = capacity
        self._lock = threading.Lock()
        self._taken = 0
        self._queue: list[tuple[int, int, threading.Event]] = []
        self._tickets = itertools.count()

    @property
    def waiting(self) -> int:
        return len(self._queue)

    @contextmanager
    def take(self, rank: int) -> Iterator[None]:
        """The lowest `rank` is served first, and equal ones in order of arrival."""
        turn = threading.Event()
        with self._lock:
            heapq.heappush(self._queue, (rank, next(self._tickets), turn))
        self._hand_out()
        while not turn.wait(1):
            self._hand_out()  # a cluster's capacity grows without a word
        try:
            yield
        finally:
            self.release()

    def take_if_idle(self) -> bool:
        """Take one that nobody wants. It must be released."""
        with self._lock:
            idle = not self._queue and self._taken < self._capacity()
            self._taken += idle
            return idle

    def release(self) -> None:
        self._hand_out(freed=1)

    def _hand_out(self, freed: int = 0) -> None:
        with self._lock:
            self._taken -= freed
            while self._queue and self._taken < self._capacity():
                self._taken += 1
                heapq.heappop(self._queue)[-1].set()
