"""Opening a session on a run that the store has."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from evoalloc_core.budget.limits import Budget
from evoalloc_core.budget.reservation import Reservation
from evoalloc_core.evaluation import snapshot
from evoalloc_core.models.calls import recorded_calls
from evoalloc_core.problems.problem import Problem
from evoalloc_core.records.tables import Candidate, Case, GenerationSummary, LlmCall, Notice, Steering
from evoalloc_core.search.assembly import assemble
from evoalloc_core.search.checkpoint import Checkpoint
from evoalloc_core.search.failures import unusable_limit
from evoalloc_core.search.noise.runoff import planned
from evoalloc_core.settings.layers import Layer
from storage.inbox import Inbox
from storage.store import Store
from storage.writer import RunWriter
from tasks.run import problem_copy
from tasks.run.migration import with_prices
from tasks.run.opening import runner_for
from tasks.run.revision import FixedSetting, extended, raises_a_limit, revise
from tasks.run.session import Session
from tasks.run.state import SNAPSHOT, Definition, State, stored_state
from tasks.run.successor import with_command


@dataclass(frozen=True)
class Grant:
    """A further budget, given once for each `source`, such as a flow run."""

    source: str
    budget: float


def resume(
    store: Store, run_id: str, changes: Sequence[Layer] = (), *, grant: Grant | None = None
) -> Session:
    """Raises `RunBusy` if another process has the run. If a change is refused, the run is left as it was.

    It lifts any pause, but for one that is requested while the run is being opened.
    """
    inbox = Inbox(store.run_folder(run_id))
    pauses = inbox.pauses()  # before the lock is taken: from then on, a pause is told that it stops the run
    with ExitStack() as undo:
        writer = undo.enter_context(store.open(run_id))
        inbox.discard(writer.read(Steering))  # a crash just after their commit leaves them behind
        pauses = [pause for pause in inbox.pauses() if pause in pauses]
        definition, stored = Definition.load(writer.folder), stored_state(store, run_id)
        problem_copy.require_intact(writer.folder, definition, stored.settings)
        losses = _losses(writer, stored.checkpoints[-1])
        try:
            state = _revised(stored, writer, changes, grant, writer.status())
        except FixedSetting as refusal:
            raise with_command(refusal, store, run_id) from None
        runner = runner_for(writer.folder, definition.problem, state.settings)
        undo.callback(runner.close)
        search = assemble(
            definition.problem,
            state.settings,
            runner,
            definition.contract,
            checkpoints=state.checkpoints,
            candidates=writer.oldest(Candidate),
            cases=writer.oldest(Case),
            calls=_calls(writer),
        )
        session = Session(search, writer, state)
        store.mark_format()
        drift = _drift(definition.problem, writer, search.latest.generation)
        session.begin([*losses, *drift, *session.answering(pauses)])
        undo.pop_all()
    return session


def _calls(writer: RunWriter) -> Iterator[LlmCall]:
    """Every request of the run. Nothing is read until one is wanted."""
    yield from writer.oldest(LlmCall)
    for name in writer.journal_names():
        yield from recorded_calls(writer.journal(name))


def _losses(writer: RunWriter, latest: Checkpoint) -> list[Notice]:
    """A warning for each journal that has lost results. A generation of proposals that began has one."""
    flaws = [f"The journal {path} is damaged" for path in writer.damaged_journals()]
    flaws += [
        f"The journal of generation {begun.generation} is missing from {writer.folder / 'journals'}"
        for begun in writer.uncommitted(GenerationSummary)
        if begun.generation
        and not latest.has_committed(begun.generation)
        and f"g{begun.generation}" not in writer.journal_names()
    ]
    sequel = (
        "The run goes on: what was lost is asked for and paid for again, and its first cost is not counted."
    )
    return [
        Notice(generation=max(0, latest.generation), kind="warning", text=f"{flaw}. {sequel}")
        for flaw in flaws
    ]


def _revised(
    state: State, writer: RunWriter, changes: Sequence[Layer], grant: Grant | None, status: str | None
) -> State:
    *older, latest = (with_prices(checkpoint, writer) for checkpoint in state.checkpoints)
    journals = {name: writer.journal(name) for name in writer.journal_names()}
    reservations = [
        latest.outstanding(int(name[1:]), reserved)
        if (reserved := Reservation.load(journal))
        else Reservation(confirmations=planned(journal))
        for name, journal in journals.items()
    ]
    committed = Budget(latest.ledger).reserving(*reservations).spent
    settings, grants = revise(state.settings, changes, committed), state.grants
    if grant and grant.source not in grants:
        settings, grants = extended(settings, grant.budget, committed), (*grants, grant.source)
    if status == "failed" or settings != state.settings:  # the cause may be mended, or a new model do better
        if latest.unusable_streak >= unusable_limit(state.settings):
            latest = replace(latest, unusable_streak=0)
        if latest.keeps_failing(state.settings):
            latest = replace(latest, failures=replace(latest.failures, streak=0))
    ended = latest.ended or status == "completed" or any(map(planned, journals.values()))
    latest = replace(latest, ended=ended and not raises_a_limit(state.settings, settings))
    return state.model_copy(update={"settings": settings, "grants": grants, "checkpoints": (*older, latest)})


def _drift(problem: Problem, writer: RunWriter, generation: int) -> list[Notice]:
    changed = snapshot.changed_since(
        writer.folder / SNAPSHOT, problem.folder, ignoring=[*problem.files, *problem.redacted]
    )
    if not changed:
        return []
    text = (
        f"{', '.join(changed[:5])} changed since this run began. The run goes on with its own copy, so that "
        "its scores stay comparable. To score its best programs anew with your change: "
        f"evoalloc run {shlex.quote(str(problem.folder))} --seed-from {writer.run_id}"
        + Store(writer.store_root).flag
    )
    return [Notice(generation=max(0, generation), kind="warning", text=text)]
