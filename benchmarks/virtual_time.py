"""Threads that take turns on a simulated clock, so that a search that mostly waits is quick, and repeats.

Every wait in `threading` and `concurrent.futures` comes down to a lock with a timeout, so only locks, sleep
and the start of a thread are replaced. Code takes no time.
"""

import heapq
import itertools
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

from greenlet import getcurrent, greenlet


class _Clock:
    def __init__(self) -> None:
        self.now = 1.0
        self._due: list[tuple[float, int, list[greenlet]]] = []
        self._order = itertools.count()
        self.scheduler = greenlet(self._run)

    def wake(self, sleeper: list[greenlet], after: float = 0) -> None:
        """`sleeper` holds a thread until the first of its calls to wake has come."""
        heapq.heappush(self._due, (self.now + after, next(self._order), sleeper))

    def sleep(self, seconds: float) -> None:
        self.wake([getcurrent()], seconds)
        self.scheduler.switch()

    def _run(self) -> None:
        while True:
            due, _, sleeper = heapq.heappop(self._due)
            if sleeper:
                self.now = due
                sleeper.pop().switch()


class _Lock:
    def __init__(self, clock: _Clock) -> None:
        self._clock, self._held, self._waiting = clock, False, deque[list[greenlet]]()

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        deadline = self._clock.now + timeout
        while self._held:
            if not blocking or (timeout >= 0 and self._clock.now >= deadline):
                return False
            self._waiting.append(sleeper := [getcurrent()])
            if timeout >= 0:
                self._clock.wake(sleeper, max(1e-9, deadline - self._clock.now))
            self._clock.scheduler.switch()
        self._held = True
        return True

    def release(self, *_: object) -> None:
        self._held = False
        while self._waiting:
            self._clock.wake(self._waiting.popleft())

    __enter__, __exit__ = acquire, release


@contextmanager
def virtual_time() -> Iterator[None]:
    clock = _Clock()

    def start(thread: threading.Thread) -> None:
        turn = greenlet(lambda *_: thread.run(), clock.scheduler)
        turn.thread = thread
        clock.wake([turn])

    threads = {
        "Lock": lambda: _Lock(clock),
        "_allocate_lock": lambda: _Lock(clock),
        "RLock": threading._PyRLock,
        "get_ident": lambda: id(getcurrent()),
        "current_thread": lambda: getattr(getcurrent(), "thread", threading.main_thread()),
        "_time": lambda: clock.now,
    }
    with (
        patch.multiple(threading, **threads),
        patch.object(threading.Thread, "start", start),
        patch.multiple(time, sleep=clock.sleep, monotonic=lambda: clock.now),
    ):
        yield
