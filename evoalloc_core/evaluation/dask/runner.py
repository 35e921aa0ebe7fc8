"""Runs evaluators on the workers of a Dask cluster."""

import json
import pickle
import queue
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

from distributed import Future, KilledWorker

from evoalloc_core.base.errors import BadInput, EvoAllocError
from evoalloc_core.evaluation.dask.pool import DaskPool, DaskWorker
from evoalloc_core.evaluation.dask.scheduler import WAY_OUT, SchedulerClient, fresh_key
from evoalloc_core.evaluation.dask.worker import STARTED, RunSetup
from evoalloc_core.evaluation.local import LocalRunner
from evoalloc_core.evaluation.results import failure
from evoalloc_core.evaluation.runner import Call, Deliver, UnitResult
from evoalloc_core.problems.problem import Contract
from evoalloc_core.settings.evaluation import DaskSettings

DEATHS = 3
"""A call under which this many workers have died is what killed them."""
_POLL_SECONDS = 0.1


class DaskRunner:
    """A `Runner` whose capacity is the threads of a cluster's usable workers, up to `limit`."""

    def __init__(
        self, setup: RunSetup, settings: DaskSettings, limit: int | None, warn: Callable[[str], None]
    ) -> None:
        self._limit = limit
        self.problem = setup.problem
        self._local = LocalRunner(setup.problem, setup.evaluation, 1, setup.containment)
        self._pool = DaskPool(settings, setup, warn)

    @property
    def capacity(self) -> int:
        slots = max(1, self._pool.slots)  # with no worker, one call must get through to learn why
        return min(slots, self._limit or slots)

    def describe(self) -> Contract:
        """Here if possible, so that a run can be stored, and resumed, while its cluster is down."""
        try:
            with closing(self._local):
                return self._local.describe()
        except BadInput as here:
            try:
                with closing(DaskEvaluation(self._pool)) as evaluation:
                    return evaluation.describe()
            except BadInput:
                raise
            except EvoAllocError as there:
                cause = str(there).removesuffix(WAY_OUT)
                raise EvoAllocError(f"{here}\nIt could not be tried on a worker instead. {cause}") from None

    def open(self, code: str) -> "DaskEvaluation":
        return DaskEvaluation(self._pool, code)

    def close(self) -> None:
        self._local.close()
        self._pool.close()


class DaskEvaluation:
    """An `OpenEvaluation` whose steps are tasks on one worker, for as long as that worker lives."""

    def __init__(self, pool: DaskPool, code: str = "") -> None:
        self._pool, self._code = pool, code
        self._worker: DaskWorker | None = None
        self._first_key = ""
        self._held = ExitStack()
        """Holds the first step's task. The worker keeps the process open until that is released."""

    def step(self, calls: Sequence[Call], deliver: Deliver) -> None:
        pending, deaths = deque(calls), 0
        while deaths < DEATHS:
            started = False
            with ExitStack() as abandon:
                abandon.callback(self.close)
                # After a death it runs alone, so that its neighbours are not blamed with it.
                with closing(self._reports(list(pending), alone=deaths > 0)) as reports:
                    for report in reports:
                        started = True
                        if report != STARTED:
                            result, deaths = UnitResult(**json.loads(report)), 0
                            deliver(pending.popleft(), result)
                            if result.is_last or not pending:
                                abandon.pop_all()
                                return
            deaths += started
        deliver(pending[0], failure("error", f"{DEATHS} workers in a row died under this program.", 0.0))

    def describe(self) -> Contract:
        for _ in range(DEATHS):
            with self._thread(alone=False, pinned=False) as (scheduler, worker):
                with scheduler.task(worker.address, worker.lease, fresh_key("describe"), "describe") as task:
                    while self._is_going(task[0], worker):
                        time.sleep(_POLL_SECONDS)
                    if isinstance(contract := self._outcome(task[0], worker), Contract):
                        return contract
                self._pool.drop(worker)
        raise BadInput(f"{DEATHS} workers in a row died while loading the evaluator. It needs fixing.")

    def close(self) -> None:
        if self._worker:
            self._worker.evaluations.discard(self)
        self._worker, self._first_key = None, ""
        self._held.close()

    def _reports(self, calls: list[Call], *, alone: bool) -> Generator[str, None, None]:
        """What a step's task reports as it goes. They run out only if its worker is lost."""
        with (
            self._thread(alone, pinned=calls[0].continues) as (scheduler, worker),
            ExitStack() as this_step,
        ):
            key = fresh_key("evaluate")
            holder, self._first_key = this_step if self._first_key else self._held, self._first_key or key
            arguments = scheduler.topic, key, self._first_key, pickle.dumps((self._code, calls))
            future, inbox = holder.enter_context(
                scheduler.task(worker.address, worker.lease, key, "step", *arguments)
            )
            # In this order: reports come before the news of the end, so none is left behind.
            while self._is_going(future, worker) or not inbox.empty():
                with suppress(queue.Empty):
                    yield inbox.get(timeout=_POLL_SECONDS)
            self._outcome(future, worker)
            self._pool.drop(worker)

    @contextmanager
    def _thread(self, alone: bool, pinned: bool) -> Iterator[tuple[SchedulerClient, DaskWorker]]:
        """A worker's thread. An error names the worker, unless it only follows from a lost connection."""
        with self._pool.thread_for(self, alone=alone, pinned=pinned) as (scheduler, worker):
            if worker is not self._worker:
                self.close()
                self._worker = worker
            try:
                yield scheduler, worker
            except Exception as error:
                self._pool.check()
                kind = type(error) if isinstance(error, EvoAllocError) else EvoAllocError
                raise kind(f"On the Dask worker {worker.address}: {error}") from error

    def _is_going(self, future: Future[Any], worker: DaskWorker) -> bool:
        self._pool.check()
        return not future.done() and self._pool.has(worker)

    def _outcome(self, future: Future[Any], worker: DaskWorker) -> object:
        """What a task returned, or nothing if it was lost with its worker."""
        if self._pool.has(worker) and not future.cancelled():
            with suppress(KilledWorker):
                return future.result()
        return None
