"""Runs evaluators on the workers of a Dask cluster."""

import json
import pickle
import queue
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import Any

from distributed import Future, KilledWorker

from evoalloc_core.base.errors import BadInput, EvoAllocError
from evoalloc_core.evaluation.dask import worker
from evoalloc_core.evaluation.dask.pool import DaskPool, DaskWorker
from evoalloc_core.evaluation.dask.scheduler import WAY_OUT, fresh_key
from evoalloc_core.evaluation.local import LocalRunner
from evoalloc_core.evaluation.results import failure
from evoalloc_core.evaluation.runner import Call, Deliver, UnitResult
from evoalloc_core.problems.problem import Contract
from evoalloc_core.settings.dask import DaskSettings

DEATHS = 3
"""A call under which this many workers have died is what killed them."""
_GLANCE_SECONDS = 0.1


class DaskRunner:
    """A `Runner` whose every `run` is one task on one worker, for as long as that worker lives."""

    def __init__(
        self, terms: worker.RunSetup, settings: DaskSettings, limit: int | None, warn: Callable[[str], None]
    ) -> None:
        self._limit = limit
        self._local = LocalRunner(terms.problem, terms.evaluation, 1, terms.containment)
        self._pool = DaskPool(settings, terms, warn)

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
                return self._describe_on_worker()
            except BadInput:
                raise
            except EvoAllocError as there:
                cause = str(there).removesuffix(WAY_OUT)
                raise EvoAllocError(f"{here}\nIt could not be tried on a worker instead. {cause}") from None

    def run(self, code: str, calls: Sequence[Call], deliver: Deliver) -> None:
        if not calls:
            return
        pending, earlier, deaths = deque(calls), calls[0].earlier, 0
        while deaths < DEATHS:
            work = pickle.dumps((code, [replace(pending[0], earlier=earlier), *list(pending)[1:]]))
            started = False
            # After a death it runs alone, so that its neighbours are not blamed with it.
            with closing(self._reports(work, alone=deaths > 0)) as reports:
                for report in reports:
                    started = True
                    if report != worker.STARTED:
                        result = UnitResult(**json.loads(report))
                        deliver(pending.popleft(), result)
                        if result.status != "ok" or not pending:
                            return
                        earlier, deaths = result.metrics, 0
            deaths += started
        deliver(pending[0], failure("error", f"{DEATHS} workers in a row died under this program.", 0.0))

    def close(self) -> None:
        self._local.close()
        self._pool.close()

    def _reports(self, work: bytes, *, alone: bool) -> Generator[str, None, None]:
        """What a task reports as it goes. They run out only if its worker is lost."""
        with self._pool.seat(alone=alone) as (link, member), self._blaming(member):
            key = fresh_key("evaluate")
            with link.task(member.address, member.lease, key, "evaluate", link.topic, key, work) as task:
                future, inbox = task
                # In this order: reports come before the news of the end, so none is left behind.
                while self._is_going(future, member) or not inbox.empty():
                    with suppress(queue.Empty):
                        yield inbox.get(timeout=_GLANCE_SECONDS)
                self._outcome(future, member)
            self._pool.drop(member)

    def _describe_on_worker(self) -> Contract:
        for _ in range(DEATHS):
            with self._pool.seat() as (link, member), self._blaming(member):
                with link.task(member.address, member.lease, fresh_key("describe"), "describe") as task:
                    while self._is_going(task[0], member):
                        time.sleep(_GLANCE_SECONDS)
                    if isinstance(contract := self._outcome(task[0], member), Contract):
                        return contract
                self._pool.drop(member)
        raise BadInput(f"{DEATHS} workers in a row died while loading the evaluator. It needs fixing.")

    def _is_going(self, future: Future[Any], member: DaskWorker) -> bool:
        self._pool.check()
        return not future.done() and self._pool.has(member)

    def _outcome(self, future: Future[Any], member: DaskWorker) -> object:
        """What a task returned, or nothing if it was lost with its worker."""
        if self._pool.has(member) and not future.cancelled():
            with suppress(KilledWorker):
                return future.result()
        return None

    @contextmanager
    def _blaming(self, member: DaskWorker) -> Iterator[None]:
        """Say where trouble arose, unless it only follows from the end of the connection."""
        try:
            yield
        except Exception as error:
            self._pool.check()
            kind = BadInput if isinstance(error, BadInput) else EvoAllocError
            raise kind(f"On the Dask worker {member.address}: {error}") from error
