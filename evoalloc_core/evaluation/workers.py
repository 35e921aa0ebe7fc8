"""Sharing out a runner's workers: to the oldest generation first, and idle ones to whoever has many calls."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean

from evoalloc_core.base.errors import Interrupted
from evoalloc_core.base.slots import Slots
from evoalloc_core.base.threads import gather, spawn
from evoalloc_core.evaluation.runner import Call, Deliver, Runner, UnitResult

SHORTEST_BATCH = 0.25
"""Seconds. Quicker calls are not worth a process of their own."""
START_UPS_PER_BATCH = 20
"""A batch lasts this many times as long as it takes to start, which includes importing the evaluator."""
TIMED_BATCHES = 2
"""Batches of two calls find out those times. What the first call takes longer is set-up, such as a cache."""


@dataclass
class _Job:
    """One program's calls, which are taken from the front."""

    code: str
    calls: deque[Call]
    deliver: Deliver
    over: threading.Event = field(default_factory=threading.Event)
    """Set by a failure. Batches under way end by themselves, as one may hold an earlier failure."""


class Workers:
    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self._slots = Slots(lambda: self.runner.capacity)
        self._lock = threading.Lock()
        self._call_seconds = 0.0
        self._start_seconds = math.inf
        self._batches = 0

    def run(
        self,
        code: str,
        calls: Sequence[Call],
        deliver: Deliver,
        *,
        rank: int,
        spread: bool,
        check: Callable[[], None],
    ) -> None:
        """As `Runner.run`, the lowest `rank` first. After the wait for a worker, `check` may call it off.

        With `spread`, results come in any order and thread. Every call before the first failure is then
        still made, and some after it may be.
        """
        with self._slots.take(rank):
            check()
            if not spread or self.runner.capacity == 1:
                self.runner.run(code, calls, deliver)
                return
            job, helpers = _Job(code, deque(calls), deliver), list[Future[None]]()
            try:
                while batch := self._next_batch(job):
                    while extra := self._batch_for_idle_worker(job):
                        helpers.append(spawn(partial(self._help, job, extra), job.over))
                    self._run_batch(job, batch)
            except (Exception, Interrupted):
                job.over.set()
                gather(helpers)  # what they have under way is paid for
                raise
        gather(helpers)

    def _help(self, job: _Job, batch: list[Call]) -> None:
        """Run batches for as long as nobody else wants the worker."""
        try:
            while batch:
                self._run_batch(job, batch)
                batch = [] if self._slots.waiting else self._next_batch(job)
        finally:
            self._slots.release()

    def _batch_for_idle_worker(self, job: _Job) -> list[Call]:
        if self._batches < TIMED_BATCHES or not self._slots.take_if_idle():
            return []
        if not (batch := self._next_batch(job)):
            self._slots.release()
        return batch

    def _next_batch(self, job: _Job) -> list[Call]:
        with self._lock:
            if job.over.is_set():
                return []
            seconds = max(SHORTEST_BATCH, START_UPS_PER_BATCH * self._start_seconds)
            size = 2 if self._batches < TIMED_BATCHES else math.ceil(seconds / max(self._call_seconds, 1e-6))
            return [job.calls.popleft() for _ in range(min(size, len(job.calls)))]

    def _run_batch(self, job: _Job, batch: Sequence[Call]) -> None:
        began, spent = time.monotonic(), list[float]()

        def deliver(call: Call, result: UnitResult) -> None:
            spent.append(result.seconds)
            if result.status != "ok":
                job.over.set()
            job.deliver(call, result)

        self.runner.run(job.code, batch, deliver)
        self._time(spent, max(0.0, time.monotonic() - began - sum(spent)))

    def _time(self, spent: Sequence[float], outside_calls: float) -> None:
        with self._lock:
            if len(spent) > 1:
                each = fmean(spent[1:])
                # The least that was seen: a worker's first batch also pays for starting the worker.
                self._start_seconds = min(self._start_seconds, outside_calls + max(0.0, spent[0] - each))
            elif spent and self._batches >= TIMED_BATCHES:
                each = max(0.0, outside_calls + spent[0] - self._start_seconds)
            else:
                return
            self._batches += 1
            self._call_seconds += (each - self._call_seconds) / min(self._batches, 5)
