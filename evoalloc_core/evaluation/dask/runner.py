"""Runs evaluators on the workers of a Dask cluster."""

import json
import math
import pickle
import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

from distributed import KilledWorker

from evoalloc_core.base.errors import BadInput, EvoAllocError
from evoalloc_core.evaluation.dask.membership import POLL_SECONDS, DaskWorker, Membership
from evoalloc_core.evaluation.dask.messages import STARTED, StepRequest
from evoalloc_core.evaluation.dask.pool import DaskPool, Placement
from evoalloc_core.evaluation.dask.scheduler import WAY_OUT, DaskTask, fresh_key
from evoalloc_core.evaluation.dask.shortage import Shortage
from evoalloc_core.evaluation.dask.worker import RunSetup
from evoalloc_core.evaluation.local import LocalRunner
from evoalloc_core.evaluation.results import failure
from evoalloc_core.evaluation.runner import Call, Deliver, UnitResult
from evoalloc_core.evaluation.spreading import START_UPS_PER_BATCH
from evoalloc_core.problems.problem import Contract
from evoalloc_core.settings.evaluation import DaskSettings

DEATHS = 3
"""A call under which this many workers have died is what killed them."""
SHORTAGES = 2
"""A call during which something has run out this many times is what used it up.

Every try but the first is on a worker where the seed has just made that call with no shortage.
"""
LEAST_PATIENCE = 2.0
"""Seconds for which an evaluation that could move waits for its own worker, however quickly it loads."""


class DaskRunner:
    """A `Runner` whose capacity is the threads of a cluster's usable workers, up to `limit`."""

    def __init__(
        self, setup: RunSetup, settings: DaskSettings, limit: int | None, warn: Callable[[str], None]
    ) -> None:
        self._limit = limit
        self.problem, self.settings = setup.problem, setup.evaluation
        self._local = LocalRunner(setup.problem, setup.evaluation, 1, setup.containment)
        self.members = Membership(settings, setup, warn)
        self.pool = DaskPool(self.members)
        self.second_try = threading.Lock()
        """Held by a call that is tried again after a shortage, so that no other suspect causes its next."""

    @property
    def capacity(self) -> int:
        slots = max(1, self.pool.capacity)  # with no worker, one call must get through to learn why
        return min(slots, self._limit or slots)

    def describe(self) -> Contract:
        """Here if possible, so that a run can be stored, and resumed, while its cluster is down."""
        try:
            with closing(self._local):
                return self._local.describe()
        except BadInput as here:
            try:
                with closing(DaskEvaluation(self)) as evaluation:
                    return evaluation.describe()
            except BadInput:
                raise
            except EvoAllocError as there:
                cause = str(there).removesuffix(WAY_OUT)
                raise EvoAllocError(f"{here}\nIt could not be tried on a worker instead. {cause}") from None

    def open(self, code: str) -> "DaskEvaluation":
        return DaskEvaluation(self, code)

    def close(self) -> None:
        self._local.close()
        self.members.close()


class _WorkerLost(Exception):
    """The worker has died or left."""


class _WorkerFailed(Exception):
    """The worker could not do what it was asked, and has been paused."""

    def __init__(self, worker: DaskWorker, error: Exception) -> None:
        self.worker, self.error = worker, error


class DaskEvaluation:
    """An `OpenEvaluation` in one process on one worker. If that dies or fails, it goes on elsewhere."""

    def __init__(self, runner: DaskRunner, code: str = "") -> None:
        self._runner, self._members, self._code = runner, runner.members, code
        self._placement = Placement()
        self._load_seconds = 0.0

    def step(self, calls: Sequence[Call], deliver: Deliver) -> None:
        pending, deaths, ran_short = deque(calls), 0, list[DaskWorker]()
        self._placement.ran_short = None
        with ExitStack() as abandon, ExitStack() as suspected:
            abandon.callback(self.close)
            while pending:
                started = False
                try:
                    # After a death it runs alone, so that its neighbours are not blamed with it.
                    with closing(self._results(list(pending), alone=deaths > 0)) as results:
                        for result in results:
                            started = True
                            if result:
                                deaths, ran_short, self._placement.ran_short = 0, [], None
                                suspected.close()
                                _hand_over(result, pending, deliver)
                except _WorkerLost:
                    if (deaths := deaths + started) == DEATHS:
                        cause = f"{DEATHS} workers in a row died under this program."
                        _hand_over(failure("error", cause, 0.0), pending, deliver)
                except _WorkerFailed as failed:
                    if isinstance(failed.error, Shortage):
                        ran_short.append(failed.worker)
                        if len(ran_short) == 1:
                            suspected.enter_context(self._runner.second_try)
                        elif len(ran_short) == SHORTAGES:
                            for worker in ran_short:
                                self._members.clear(worker, at_fault=False)
                            _hand_over(failed.error.result, pending, deliver)
                    self._placement.ran_short = failed.worker if ran_short else None
            abandon.pop_all()

    def describe(self) -> Contract:
        deaths = 0
        while deaths < DEATHS:
            try:
                with self._thread(alone=False, passing=(BadInput,)) as worker:
                    task = self._start(worker, fresh_key("describe"), "describe")
                    deque(self._follow(task, worker))
                    contract: Contract = task.future.result()
                    self._members.clear(worker)
                    return contract
            except _WorkerLost:
                deaths += 1
            except _WorkerFailed:
                continue
        raise BadInput(f"{DEATHS} workers in a row died while loading the evaluator. It needs fixing.")

    def close(self) -> None:
        self._runner.pool.vacate(self._placement)

    def _results(self, calls: list[Call], *, alone: bool) -> Generator[UnitResult | None, None, None]:
        """None once the worker has begun, then each result. There are none if its task was just ending."""
        self._placement.patience = self._patience(calls[0])
        with self._thread(alone=alone) as worker, ExitStack() as give_up:
            idle = None if alone else worker.idle_task()
            key = str(idle.future.key) if idle else fresh_key("evaluate")
            number, suspected = self._placement.number, self._placement.ran_short is not None
            step = StepRequest(key, number, self._code, calls, worker.still_open(), suspected)
            assert worker.lease and self._members.scheduler
            task = idle or self._start(
                worker, key, "serve", self._members.scheduler.topic, pickle.dumps(step)
            )
            give_up.callback(task.future.release)
            if idle:
                worker.lease.send(step)
                yield None
            left = len(calls)
            for report in self._follow(task, worker):
                if report == STARTED:
                    yield None
                    continue
                result, left = UnitResult(**json.loads(report)), left - 1
                self._members.clear(worker)
                self._load_seconds = result.setup_seconds or self._load_seconds
                yield result
                if result.is_last or not left:
                    give_up.pop_all()
                    with worker.freed:
                        worker.idle_tasks.append(task)
                    return

    def _patience(self, call: Call) -> float:
        """It may move only where its instances may be spread, and after a wait that dwarfs another load."""
        settings = self._runner.settings
        if call.continues or settings.gate or settings.timing or not settings.spread:
            return math.inf
        return max(LEAST_PATIENCE, START_UPS_PER_BATCH * self._load_seconds)

    def _start(self, worker: DaskWorker, key: str, function: str, *arguments: object) -> DaskTask:
        assert worker.lease and self._members.scheduler
        return self._members.scheduler.start(worker.lease, key, function, *arguments)

    def _follow(self, task: DaskTask, worker: DaskWorker) -> Iterator[str]:
        """A task's reports, until it ends well."""
        while True:
            try:
                if (report := task.reports.get(timeout=POLL_SECONDS)) is None:
                    break
                yield report
            except queue.Empty:
                self._members.check()
                if not worker.is_there:
                    raise _WorkerLost from None
        if not worker.is_there or task.future.cancelled() or not task.future.result():
            raise _WorkerLost

    @contextmanager
    def _thread(self, *, alone: bool, passing: tuple[type[Exception], ...] = ()) -> Iterator[DaskWorker]:
        """A worker's thread. After an error the evaluation is closed, and the worker is dropped or paused."""
        with self._runner.pool.thread_for(self._placement, alone=alone) as worker:
            try:
                yield worker
            except passing as error:
                raise type(error)(f"On the Dask worker {worker.address}: {error}") from error
            except Exception as error:  # noqa: BLE001 - whatever a program does is a result, not an error
                self.close()
                self._members.check()
                if isinstance(error, _WorkerLost | KilledWorker) or not worker.is_there:
                    self._members.drop(worker)
                    raise _WorkerLost from None
                self._members.pause(worker, error)
                raise _WorkerFailed(worker, error) from None


def _hand_over(result: UnitResult, pending: deque[Call], deliver: Deliver) -> None:
    deliver(pending.popleft(), result)
    if result.is_last:
        pending.clear()
