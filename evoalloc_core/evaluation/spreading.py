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
Helpers = list[Future[None]]


@dataclass
class _SharedStep:
    """One step's calls, which are taken from the front."""

    code: str
    calls: deque[Call]
    deliver: Deliver
    over: threading.Event = field(default_factory=threading.Event)
    """Set by a failure. Batches under way end by themselves, as one may hold an earlier failure."""


class Spreader:
    def __init__(self, slots: Slots, runner: Runner) -> None:
        self._slots, self._runner = slots, runner
        self._lock = threading.Lock()
        self._call_seconds = 0.0
        self._start_seconds = math.inf
        self._batches = 0

    def step(self, code: str, evaluation: OpenEvaluation, calls: Sequence[Call], deliver: Deliver) -> Helpers:
        """Do this evaluation's part of a step, and give the idle workers that are still doing theirs.

        Results come in any order and thread. Every call up to the first failure is made, and maybe more.
        """
        job, helpers = _SharedStep(code, deque(calls), deliver), Helpers()
        try:
            while batch := self._next_batch(job):
                while extra := self._batch_for_idle_worker(job):
                    helpers.append(spawn(partial(self._help, job, extra), job.over))
                self._run_batch(job, evaluation, batch)
        except (Exception, Interrupted):
            job.over.set()
            gather(helpers)  # what they have under way is paid for
            raise
        return helpers

    def _help(self, job: _SharedStep, batch: list[Call]) -> None:
        """Run batches for as long as nobody else wants the worker."""
        try:
            with closing(self._runner.open(job.code)) as evaluation:
                while batch:
                    self._run_batch(job, evaluation, batch)
                    batch = [] if self._slots.waiting else self._next_batch(job)
        finally:
            self._slots.release()

    def _batch_for_idle_worker(self, job: _SharedStep) -> list[Call]:
        if self._batches < TIMED_BATCHES or not job.calls or not self._slots.take_if_idle():
            return []
        if not (batch := self._next_batch(job)):
            self._slots.release()
        return batch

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
