"""Warm starts: the programs, or what the allocator learned, that a new run takes from an earlier one."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NoReturn

from evoalloc_core.allocation.agent.context import card, quoted
from evoalloc_core.allocation.allocator import SelfEvolving, Situation
from evoalloc_core.allocation.allocators import allocator_for
from evoalloc_core.allocation.cases import History
from evoalloc_core.allocation.driver import Driver
from evoalloc_core.allocation.masking import masked
from evoalloc_core.allocation.memory import Memory, WarmStart
from evoalloc_core.allocation.racing.estimator import Estimator
from evoalloc_core.allocation.racing.features import WORD
from evoalloc_core.base.errors import BadInput
from evoalloc_core.base.prompts import Prompts, clip
from evoalloc_core.base.sampling import evenly
from evoalloc_core.models.request import Request
from evoalloc_core.problems.problem import Problem
from evoalloc_core.programs import blocks, bundle
from evoalloc_core.records.tables import Case
from evoalloc_core.settings.run import Settings
from storage.codec import decode
from storage.query import connect, select
from storage.store import Store
from tasks.run.state import Definition, State, stored_plan, stored_state

INHERITED_SEEDS, INHERITED_MEMBERS = 4, 16
DRAFTING_CASES = 50
_BEST_PROGRAMS = f"""
    select arg_min(c.code, (c.candidate_id != r.best_id, c.generation, c.slot))
    from episodes e join candidates c using (run_id, candidate_id) join runs r using (run_id)
    where e.score is not null
    group by e.score, r.direction
    order by bool_or(c.candidate_id = r.best_id) desc, if(r.direction = 'maximize', -e.score, e.score)
    limit {INHERITED_SEEDS}
"""
_FRONT = """
    select code from candidates join runs using (run_id)
    where candidate_id in front order by list_position(front, candidate_id)
"""


def with_seeds_from(store: Store, run_id: str, problem: Problem) -> Problem:
    """The problem with that run's best programs, or its front, as further seeds, in today's frozen code."""
    store.require(run_id)
    front = evenly(select(store, _FRONT, run_id=run_id).rows, INHERITED_MEMBERS)
    programs = [code for (code,) in front or select(store, _BEST_PROGRAMS, run_id=run_id).rows]
    if not programs:
        raise BadInput(f"Run {run_id} has no program with a score. Leave out --seed-from.")
    earlier = Definition.load(store.run_folder(run_id)).problem
    inherited = _in_todays_files(run_id, programs, earlier, problem)
    return replace(problem, seeds=tuple(dict.fromkeys((*problem.seeds, *inherited))))


def _in_todays_files(run_id: str, programs: list[str], earlier: Problem, problem: Problem) -> Iterator[str]:
    """Files are paired by name, as a pattern may match others by now. Renamed ones are paired in order.

    Among several files, one that the user has edited since keeps the edit, unless the program changed it too.
    """
    ours, seed = problem.unpack(problem.seeds[0]), earlier.unpack(earlier.seeds[0])
    if not (shared := [name for name in ours if name in seed]):
        yield from (_spliced(run_id, code, problem.seeds[0]) for code in programs)
        return
    versions = list(map(earlier.unpack, programs))
    # A file that `best --apply` wrote is no edit: mixing it into the other programs would lose them.
    edited = {name for name in shared if all(ours[name] != each[name] for each in versions)}
    for theirs in versions:
        taken = (
            name for name in shared if len(ours) == 1 or name not in edited or theirs[name] != seed[name]
        )
        yield bundle.join(ours | {name: _spliced(run_id, theirs[name], ours[name]) for name in taken})


def _spliced(run_id: str, code: str, frame: str) -> str:
    theirs, ours = len(blocks.editable(code)), len(blocks.editable(frame))
    if theirs != ours:
        raise BadInput(
            f"The programs of run {run_id} have {theirs} evolve blocks, and this seed has {ours}. "
            f"Merge `evoalloc best {run_id}` into the seed by hand instead."
        )
    return blocks.splice(frame, blocks.bodies(code))


def memory_from(store: Store, problem: Problem, settings: Settings) -> Memory:
    """What the allocator starts with: a copy, so that the run that it comes from may then be deleted."""
    run_id, name, kind = settings.learn_from, settings.allocator_name, allocator_for(settings)
    drafting = settings.allocator.draft_first_strategy
    if drafting and not (run_id and kind.needs_model):
        raise BadInput("`allocator.draft_first_strategy` needs --allocator evoalloc and --learn-from RUN.")
    if not run_id:
        return Memory()
    if not issubclass(kind, SelfEvolving):
        raise BadInput(f"The allocator {name} learns nothing. Leave out --learn-from, or choose another.")
    store.require(run_id)
    state = stored_state(store, run_id)
    if (theirs := state.settings.allocator_name) != name:
        raise BadInput(
            f"Run {run_id} used the allocator {theirs}, and {name} can learn only from its own runs. "
            f"Name one of those, or take this run's programs with --seed-from {run_id}."
        )
    end = _last_situation(store, run_id, state)
    strategy, known = end.memory.strategy, end.history.recent(DRAFTING_CASES, known=True)
    experiences = tuple(experience for experience in end.memory.experiences if experience.status != "stale")
    cards = tuple(map(card, known)) if drafting else ()
    beliefs = {} if kind.needs_model or not (known or end.memory.beliefs) else Estimator(end).effects
    original = strategy and strategy.strategy_id == "s1" and not state.settings.learn_from
    if strategy is None or not (cards if drafting else experiences or beliefs or not original):
        raise BadInput(
            f"Run {run_id} has learned nothing yet. Resume it for longer, or leave out --learn-from."
        )
    earlier = Definition.load(store.run_folder(run_id)).problem.name, state.settings.description
    if earlier != (problem.name, settings.description):
        beliefs = {feature: effect for feature, effect in beliefs.items() if not feature.startswith(WORD)}
    about = quoted({"description": clip(end.description, 2000), "direction": state.settings.direction})
    return Memory(beliefs=beliefs, warm_start=WarmStart(run_id, about, strategy, experiences, cards))


def _last_situation(store: Store, run_id: str, state: State) -> Situation:
    """The last situation of that run's allocator. No lock is taken, so the run may still be going."""
    latest, settings, history = state.checkpoints[-1], state.settings, History()
    with connect(store, run_id=run_id, names=["episodes"]) as database:
        cases = decode(Case, database.sql("from episodes order by generation, slot").to_arrow_table())
    history.extend(cases)
    driver = Driver(settings, stored_plan(store, run_id, state), allocator_for(settings), Prompts(), history)
    return masked(driver.situation(latest.generation + 1, latest, _no_model))


def _no_model(request: Request) -> NoReturn:
    raise AssertionError(f"Reading an earlier run asks no model, but {request.key} did.")
