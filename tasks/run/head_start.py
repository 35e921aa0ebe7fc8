"""Searching while Prefect starts, which takes longer than many a first generation.

Until the run's flow has caught up, each generation does the work of its five tasks by itself. Its subflow
follows, and each of its tasks joins that work, or finds it done.
"""

import contextvars
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from functools import partial
from typing import TypeVar

from evoalloc_core.base.errors import TransientError
from evoalloc_core.base.threads import gather, spawn
from evoalloc_core.budget.meter import Meter
from evoalloc_core.records.tables import Row
from evoalloc_core.search.checkpoint import Checkpoint
from evoalloc_core.search.generation import Generation
from evoalloc_core.search.schedule import Play

T = TypeVar("T")

TASKS = ("mutate", "screen", "allocate", "evaluate", "consolidate")
MOST_GENERATIONS = 64
"""A search that is faster than Prefect waits for it after so many, or its flow would never catch up."""
WIND_DOWN = 3
"""The seconds that generations get to end, once they have been halted."""
_POLL, _SLOW_POLL = 0.1, 0.5


class _Early:
    """A generation that began before its subflow."""

    def __init__(self, generation: Generation) -> None:
        self.generation = generation
        self.outcomes = {task: Future[None]() for task in TASKS}
        """Of the work that no task has joined yet."""
        self.subflow = Future[Future[None]]()
        """Its outcome, once it has been started."""


class HeadStart:
    def __init__(self, meter: Meter, work: Callable[[Generation, str], None]) -> None:
        """`work` does for a generation what the task of that name is there to do."""
        self._meter, self._work = meter, work
        self.search: Future[None] | None = None
        """The outcome of the whole search, if it has been given a head start."""
        self.commits: list[tuple[Sequence[Row], Checkpoint]] = []
        """For the log of the run's flow, until that has caught up."""
        self._released, self._subflow = Future[None](), Future[Play]()
        self._lock = threading.Lock()
        self._early: dict[int, _Early] = {}
        self._unreported: deque[_Early] = deque()
        self._room = MOST_GENERATIONS
        self._threads: list[Future[None]] = []
        """Those of the search, and of the subflows that joined it."""

    def begin(self, search: Callable[[Play], None]) -> None:
        """Start `search` on a thread, once. No generation ends before `release` or `follow`."""
        if not self.search:
            self.search = spawn(partial(search, self._play), threading.Event())
            self._threads.append(self.search)

    def release(self) -> None:
        if not self._released.done():
            self._released.set_result(None)

    def wind_down(self) -> None:
        """Once the run is halted: let replies that are arriving reach the journal, and subflows end."""
        threads, self._threads = self._threads, []
        wait(threads, WIND_DOWN)

    def note(self, rows: Sequence[Row], checkpoint: Checkpoint) -> None:
        if self.search and not self._subflow.done():
            self.commits.append((rows, checkpoint))

    def follow(self, subflow: Play) -> None:
        """Inside the run's flow: give every generation its subflow, and end as the search does."""
        self.release()
        context, threads = contextvars.copy_context(), self._threads
        while early := self._next(lambda generation: context.copy().run(subflow, generation)):
            is_over = all(outcome.done() for outcome in early.outcomes.values())
            threads.append(spawn(partial(subflow, early.generation), self._meter.halted))
            early.subflow.set_result(threads[-1])
            if is_over:
                wait(threads[-1:])  # so that they appear in order
        # Prefect times out or cancels a caller's task by an exception, which no endless wait would let in.
        while wait(threads, _SLOW_POLL).not_done:
            pass
        gather(threads)

    def join(self, number: int, task: str) -> Generation | None:
        """The generation, once this task's work is done. None if that is left to the task, as in a retry."""
        early = self._early.get(number)
        if not early or not (outcome := early.outcomes.pop(task, None)):
            return None
        try:
            outcome.result()
        except BaseException:
            early.outcomes.clear()
            raise
        finally:
            if not early.outcomes:
                del self._early[number]
        return early.generation

    def _play(self, generation: Generation) -> None:
        early = _Early(generation)
        outcomes = dict(early.outcomes)
        if not self._admit(early):
            self._await(self._subflow)(generation)
            return
        for task, outcome in outcomes.items():
            try:
                if task == TASKS[-1]:
                    self._await(self._released)
                self._work(generation, task)
            except BaseException as error:
                outcome.set_exception(error)
                if not isinstance(error, TransientError):
                    raise
                self._await(early.subflow).result()  # retries are Prefect's, so the subflow takes over
                return
            outcome.set_result(None)

    def _admit(self, early: _Early) -> bool:
        with self._lock:
            if admitted := self._room > 0 and not self._subflow.done():
                self._room -= 1
                self._early[early.generation.number] = early
                self._unreported.append(early)
            return admitted

    def _next(self, subflow: Play) -> _Early | None:
        """The oldest that has no subflow. If there is none, all later generations are left to `subflow`."""
        with self._lock:
            if self._unreported:
                return self._unreported.popleft()
            self._subflow.set_result(subflow)
            self.commits.clear()
            return None

    def _await(self, future: Future[T]) -> T:
        while not wait([future], _POLL).done:
            self._meter.check_running()
        return future.result()
