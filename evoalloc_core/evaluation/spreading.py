"""Spreading a long step over idle workers. Each loads the evaluator, so it gets a batch that repays that."""

import math
import threading
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean

from evoalloc_core.base.errors import Interrupted
from evoalloc_core.base.threads import Slots, gather, spawn
from evoalloc_core.evaluation.runner import Call, Deliver, OpenEvaluation, Runner, UnitResult

SHORTEST_BATCH = 0.25
"""Seconds. Quicker calls are not worth a process of their own."""
START_UPS_PER_BATCH = 20
"""A batch lasts this many times as long as it takes to start a process and load the evaluator."""
TIMED_BATCHES = 2
"""The run's first batches have two calls each, to time a start and a call before anything is spread."""
MOST_SHARE = 0.75
"""Of the workers, the most that eager spreading gives one program, which may yet hang on a later instance."""
Helpers = list[Future[None]]


@dataclass(eq=False)
class _SharedStep:
    """One step's calls, which are taken from the front."""

    code: str
    calls: deque[Call]
    deliver: Deliver
    over: threading.Event = field(default_factory=threading.Event)
    """Set by a failure. Batches under way end by themselves, as one may hold an earlier failure."""
    helpers: Helpers = field(default_factory=list)
    works: bool = False
    """Whether the program has had a result. One that hangs at once would hold every helper up."""


class Spreader:
    def __init__(self, slots: Slots, runner: Runner, *, eager: bool = False) -> None:
        """If `eager`, as where candidates always queue, a free worker helps before it begins another."""
        self._slots, self._runner, self._eager = slots, runner, eager
        self._jobs: list[_SharedStep] = []
        self._lock = threading.RLock()
        self._call_seconds = 0.0
        self._start_seconds = math.inf
        self._batches = 0

    def step(
        self, code: str, evaluation: OpenEvaluation, calls: Sequence[Call], deliver: Deliver, works: bool
    ) -> Helpers:
        """Do this evaluation's part of a step, and give the idle workers that are still doing theirs.

        Results come in any order and thread. Every call up to the first failure is made, and maybe more.
        """
        job = _SharedStep(code, deque(calls), deliver, works=works)
        try:
            batch = self._next_batch(job)
            with self._lock:
                self._jobs.append(job)
            while batch:
                while self._wants_help(job) and self._slots.take_if_idle():
                    self._hand_over([job])
                self._run_batch(job, evaluation, batch)
                batch = self._next_batch(job)
        except (Exception, Interrupted):
            with self._lock:
                job.over.set()
            gather(job.helpers)  # what they have under way is paid for
            raise
        finally:
            with self._lock:
                self._jobs.remove(job)
        return job.helpers

    def release(self) -> None:
        """Give a worker up."""
        self._hand_over(self._jobs if self._eager else ())

    def _hand_over(self, jobs: Sequence[_SharedStep]) -> None:
        """To the first of these that wants help, or else to whoever waits."""
        with self._lock:
            job = next(filter(self._wants_help, jobs), None)
            if job and (batch := self._next_batch(job)):
                job.helpers.append(spawn(partial(self._help, job, batch), job.over))
                return
        self._slots.release()

    def _wants_help(self, job: _SharedStep) -> bool:
        if self._batches < TIMED_BATCHES or not job.calls or job.over.is_set():
            return False
        helping = sum(not helper.done() for helper in job.helpers)
        return not self._eager or (job.works and 1 + helping < MOST_SHARE * self._runner.capacity)

    def _help(self, job: _SharedStep, batch: list[Call]) -> None:
        """Run batches for as long as nobody else wants the worker."""
        try:
            with closing(self._runner.open(job.code)) as evaluation:
                while batch:
                    self._run_batch(job, evaluation, batch)
                    batch = [] if self._slots.waiting and not self._eager else self._next_batch(job)
        finally:
            self.release()

    def _next_batch(self, job: _SharedStep) -> list[Call]:
        with self._lock:
            if job.over.is_set():
                return []
            seconds = max(SHORTEST_BATCH, START_UPS_PER_BATCH * self._start_seconds)
            size = 2 if self._batches < TIMED_BATCHES else seconds / max(self._call_seconds, 1e-6)
            return [job.calls.popleft() for _ in range(math.ceil(min(size, len(job.calls))))]

    def _run_batch(self, job: _SharedStep, evaluation: OpenEvaluation, batch: Sequence[Call]) -> None:
        began, results = time.monotonic(), list[UnitResult]()

        def deliver(call: Call, result: UnitResult) -> None:
            results.append(result)
            if result.status != "ok":
                job.over.set()
            job.works = True
            job.deliver(call, result)

        evaluation.step(batch, deliver)
        spent, started = [result.seconds for result in results], results[0].setup_seconds > 0
        outside_calls = max(0.0, time.monotonic() - began - sum(spent))
        with self._lock:
            if warm := spent[started:]:
                self._batches += 1
                self._call_seconds += (fmean(warm) - self._call_seconds) / min(self._batches, 5)
            if (
                started
            ):  # a slow first call counts too; take the least, as the very first also starts a server
                set_up = max(0.0, spent[0] - (fmean(warm) if warm else self._call_seconds))
                self._start_seconds = min(self._start_seconds, outside_calls + set_up)
