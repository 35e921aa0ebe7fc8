"""A run that is open in this process: its search, joined to its writer."""

import dataclasses
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any, Literal, Self

from evoalloc_core.base.errors import EvoAllocError, Paused
from evoalloc_core.base.journal import Journal
from evoalloc_core.evaluation.calls import recorded_seconds
from evoalloc_core.models.calls import recorded_calls
from evoalloc_core.records.tables import GenerationSummary, LlmCall, Notice, Row, Run, RunStatus, Steering
from evoalloc_core.search import advice
from evoalloc_core.search.checkpoint import Checkpoint
from evoalloc_core.search.closing import close, with_audit, with_winner
from evoalloc_core.search.failures import KEEPS_FAILING, has_worked
from evoalloc_core.search.generation import Generation, verdicts_in
from evoalloc_core.search.noise.runoff import planned
from evoalloc_core.search.schedule import Play, Schedule
from evoalloc_core.search.search import Search
from evoalloc_core.search.steering import Requests
from storage import files
from storage.damage import BEST
from storage.inbox import Inbox
from storage.writer import RunWriter
from tasks.run.head_start import HeadStart
from tasks.run.state import State

CLOSING = "closing"
_open: ContextVar[Mapping[str, "Session"]] = ContextVar("sessions", default=MappingProxyType({}))
"""Not global: two threads may each have a run of the same name, in stores of their own."""


def session_of(run_id: str) -> "Session":
    return _open.get()[run_id]


class Session:
    """Leaving it ends the run's processes and, if that was by an exception, records why."""

    def __init__(self, search: Search, writer: RunWriter, state: State) -> None:
        self.run_id, self.search, self.writer, self.state = writer.run_id, search, writer, state
        self.inbox = Inbox(writer.folder)
        self.listeners: list[Callable[[Sequence[Row]], None]] = []
        """Called with the rows of each commit."""
        self.committing = threading.RLock()
        """Held from a commit until its listeners have heard of it."""
        self.head_start = HeadStart(search.meter, self._work)
        self.activity = "starting"
        self.opening_notices: Sequence[Notice] = ()
        self._generations: dict[int, Generation] = {}
        self._ended = False
        self._written: str | None = None
        search.meter.spent = search.latest.ledger.after(self._uncommitted_calls())
        for journal in map(writer.journal, writer.journal_names()):
            early = search.history.find([each.candidate_id for each in verdicts_in(journal)])
            search.meter.charge_worker(recorded_seconds(journal, (case.candidate_id for case in early)))
        search.meter.earlier_seconds = state.seconds
        search.meter.pause_requested = self.inbox.has_pause

    def __enter__(self) -> Self:
        _open.set({**_open.get(), self.run_id: self})
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            self.halt()
            with self.committing, self.writer:
                if error and not self._ended:
                    with suppress(EvoAllocError):  # on a full disk, the lock alone tells that the run is over
                        self._abandon(error)
        finally:
            self.writer.close()
            _open.set({name: other for name, other in _open.get().items() if other is not self})

    def halt(self) -> None:
        """Start nothing more, and end the evaluations that are under way."""
        self.search.meter.halted.set()
        self.search.evaluations.workers.runner.close()
        self.head_start.wind_down()

    def start_early(self) -> None:
        """Start the search now, on a thread, for `run` to join. See `HeadStart`."""
        if not self.search.plan.timing:  # what else is starting would disturb the stopwatch
            self.head_start.begin(self._search)

    def run(self, play: Callable[[str, int], None]) -> None:
        """Search until a limit is reached. `play(run_id, number)` runs a generation's five tasks.

        Raises `Paused` if the user has paused the run, once all that was in flight is in the journals.
        """

        def subflow(generation: Generation) -> None:
            play(self.run_id, generation.number)

        if not self.head_start.search:
            self._search(subflow)
            return
        try:
            self.head_start.follow(subflow)
        except BaseException:
            self.halt()  # while there is a server, or the subflows would stay "Running"
            raise

    def _search(self, play: Play) -> None:
        def launch(generation: Generation) -> None:
            self._generations[generation.number] = generation
            play(generation)
            del self._generations[generation.number]

        if CLOSING in self.writer.journal_names() and planned(self.writer.journal(CLOSING)):
            self._close("running")  # its results are paid for, so they count before a raised limit is spent
        requests = Requests(self.inbox.read, self.writer.read(Steering))
        reason = Schedule(self.search, self.journal, self.commit, requests).run(launch)
        error = self._failure(reason)
        if reason == KEEPS_FAILING:  # an evaluator that is broken must not score the run-off and the holdout
            self._save([], self.state, [], "failed", stop_reason=reason, error=error)
        else:
            self._close("failed" if error else "completed", reason, error)
        self._ended, self.activity = True, "reporting to Prefect"
        if error:
            raise EvoAllocError(error)

    def run_row(self) -> Run:
        """The run's scores and totals as last committed: after a run-off, those of its winner."""
        return self._row(self.state, "running")

    def enter(self, number: int, task: str) -> Generation:
        """The generation that a task is to work on, unless the run is to stop."""
        self.search.meter.check_running()
        self.activity = task
        return self._generations[number]

    def perform(self, number: int, task: str) -> Generation:
        """Do a task's work for a generation, or join it if it was begun ahead of the task."""
        if not (generation := self.head_start.join(number, task)):
            self._work(generation := self._generations[number], task)
        return generation

    def _work(self, generation: Generation, task: str) -> None:
        self.enter(generation.number, task)
        if task == "consolidate":
            generation.consolidate(self.writer.cases, self.commit)
        else:
            getattr(generation, task)()

    def journal(self, generation: int) -> Journal:
        return self.writer.journal(f"g{generation}")

    def begin(self, rows: Sequence[Row] = ()) -> None:
        """Record the settings, and that the run is going."""
        saved = self._save(rows, self.state, [], "running")
        self.opening_notices = [row for row in saved if isinstance(row, Notice)]

    def answering(self, pauses: Sequence[Steering]) -> list[Steering]:
        """The rows of requests to pause: they stop the first generation that is not committed."""
        generation = self.state.checkpoints[-1].generation + 1
        return [dataclasses.replace(pause, generation=generation) for pause in pauses]

    def commit(self, rows: Sequence[Row], checkpoint: Checkpoint) -> None:
        state = self.state.model_copy(update={"checkpoints": self.search.including(checkpoint)})
        self._write_best(checkpoint.winner_id)
        ended = [f"g{row.generation}" for row in rows if isinstance(row, GenerationSummary)]
        self._save(rows, state, ended, "running")

    def _failure(self, reason: str) -> str | None:
        """Why a search that stopped for this reason has failed, if it has."""
        ledger, failures = self.search.latest.ledger, self.search.latest.failures
        latest = f"\nThe latest failure: {failures.cause}" if failures.cause else ""
        settings = self.search.settings
        if reason == KEEPS_FAILING:
            way_out = (
                "Mend the cause, or go on as it is: the count starts again."  # its settings cannot change
                if settings.comparison
                else "Mend the cause, and resume the run; if it is in the problem's folder, start a new run "
                f"with --seed-from {self.run_id}. If so many failures are normal, raise search.max_failures."
            )
            return f"The last {failures.streak:,} candidates all failed. {way_out}{latest}"
        if ledger.candidates and not ledger.usable:
            other = "agent.command" if settings.agent.command else "--model"
            return (
                f"No proposal was usable. `candidates.screen_detail` says why; try another {other}.{latest}"
            )
        fruitless = failures.is_long(settings) and not any(map(has_worked, self.search.history.all()))
        if fruitless and not settings.comparison:  # which needs the result of each run, however poor
            return f"No candidate worked. Mend the cause, or resume the run with a higher limit.{latest}"
        return None

    def _close(self, status: RunStatus, reason: str | None = None, error: str | None = None) -> None:
        self.activity = "closing"
        closing, rows = close(self.search, self.writer.journal(CLOSING), self.state.closing)
        state = self.state.model_copy(update={"closing": closing, "checkpoints": self.search.checkpoints})
        self._write_best(self.search.latest.winner_id)
        self._save(rows, state, [CLOSING], status, stop_reason=reason, error=error)

    def _write_best(self, best_id: str | None) -> None:
        if best_id and best_id != self._written:
            for name, text in self.search.problem.unpack(self.search.codes[best_id]).items():
                files.write_atomic(
                    self.writer.folder / BEST / name, text.encode(), scratch=self.writer.folder
                )
            self._written = best_id

    def _save(
        self, rows: Sequence[Row], state: State, drops: list[str], status: RunStatus, **ending: Any
    ) -> list[Row]:
        """Commit, and drop these journals. `ending` goes into the run's row."""
        latest = state.checkpoints[-1]
        amiss = advice.warnings(self.search, latest, final=status != "running")
        news = {topic: text for topic, text in amiss if topic not in state.warned}
        rows = [*rows, *(Notice(generation=latest.generation, kind="warning", text=t) for t in news.values())]
        state = state.model_copy(
            update={"seconds": self.search.meter.seconds, "warned": (*state.warned, *news)}
        )
        run = dataclasses.replace(self._row(state, status), **ending)
        with self.committing:
            self.writer.commit(rows, run, state.model_dump_json(), drops=drops)
            self.state = state
            self.inbox.discard(rows)
            self.head_start.note(rows, latest)
            for listener in self.listeners:
                listener(rows)
        return rows

    def _abandon(self, error: BaseException) -> None:
        """Show what the unfinished generations paid for. It stays in their journals for a resume."""
        failed = isinstance(error, Exception)
        paused = isinstance(error, Paused)
        status: Literal["failed", "paused", "interrupted"] = (
            "failed" if failed else "paused" if paused else "interrupted"
        )
        calls, pauses = self._uncommitted_calls(), self.answering(self.inbox.pauses() if paused else ())
        unfinished = [
            GenerationSummary(generation=number, status=status)
            for number in sorted(self._generations)
            if not self.state.checkpoints[-1].has_committed(number)
        ]
        run = self._row(self.state, status, calls)
        if failed:
            run = dataclasses.replace(run, stop_reason="error", error=str(error) or type(error).__name__)
        if paused:  # a resume keeps the unfinished work, so its time counts
            state = self.state.model_copy(update={"seconds": run.seconds})
            self.writer.commit([], run, state.model_dump_json())
        self.writer.show_uncommitted([*calls, *unfinished, *pauses], run)

    def _uncommitted_calls(self) -> list[LlmCall]:
        return [
            call for name in self.writer.journal_names() for call in recorded_calls(self.writer.journal(name))
        ]

    def _row(self, state: State, status: RunStatus, uncommitted: Sequence[Row] = ()) -> Run:
        search, latest, holdout = self.search, state.checkpoints[-1], state.closing.holdout
        ledger = latest.ledger.after(uncommitted)
        run = Run(
            problem=search.problem.name,
            allocator=search.settings.allocator_name,
            seed=search.seed,
            direction=search.settings.direction,
            comparison=search.settings.comparison,
            arm=search.settings.arm,
            status=status,
            holdout_seed_score=holdout.get(latest.seed_id or ""),
            holdout_best_score=holdout.get(latest.winner_id or ""),
            generations=max(0, latest.generation),
            candidates=ledger.candidates,
            full_evals=ledger.full_evals,
            work=round(ledger.work, 9),
            tokens=ledger.tokens,
            cost=ledger.known_cost,
            seconds=search.meter.seconds,
            allocator_seconds=ledger.allocator_seconds,
            waiting_seconds=ledger.waiting_seconds,
            started_at=state.started_at,
            config=search.settings.model_dump_json(),
        )
        run = with_winner(run, search, latest)
        return run if status == "running" else with_audit(run, search, latest)
