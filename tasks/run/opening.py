"""Opening a session on a new run."""

import os
import re
import secrets
import sys
import threading
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path

from evoalloc_core.base.errors import BadInput
from evoalloc_core.base.threads import spawn
from evoalloc_core.evaluation import ignored, snapshot, surroundings
from evoalloc_core.evaluation.containment import Containment, gaps
from evoalloc_core.evaluation.local import LocalRunner
from evoalloc_core.evaluation.runner import Runner
from evoalloc_core.models.library import litellm
from evoalloc_core.problems.problem import Contract, Problem
from evoalloc_core.problems.questions import with_questions
from evoalloc_core.records.tables import Notice
from evoalloc_core.search.assembly import assemble, models_used
from evoalloc_core.search.checkpoint import Checkpoint
from evoalloc_core.settings.run import Settings
from storage import files
from storage.store import Store
from tasks.run import problem_copy
from tasks.run.session import Session
from tasks.run.state import DEFINITION, SNAPSHOT, Definition, State, stored_state
from tasks.run.warm_start import memory_from, with_seeds_from


def slug(problem: str) -> str:
    """As much of a problem's name as an id can hold, which may be nothing."""
    return re.sub(r"[^A-Za-z0-9]+", "-", problem).strip("-")[:40]


def fresh_run_id(problem: str, *, when: datetime | None = None, tag: str | None = None) -> str:
    name = slug(problem) or "run"
    return f"{name}-{when or datetime.now():%m%d-%H%M}-{tag or secrets.token_hex(2)}"


def start(
    store: Store,
    run_id: str,
    problem: Problem,
    settings: Settings,
    *,
    grant: str | None = None,
    early: bool = False,
) -> Session:
    """A new run. If anything is wrong with it, nothing of it is left in the store.

    `grant` names whoever gave the budget, so that `resume` does not give it to them again. With `early`, the
    seeds are scored while the models are checked, but not committed before `go_ahead` or `Session.run`.
    """
    if settings.seed_from:
        problem = with_seeds_from(store, settings.seed_from, problem)
    problem, outside = surroundings.survey(problem, settings, store=store.root)
    problem, by_git = ignored.survey(problem, settings, store=store.root)
    checkpoints = (Checkpoint(memory=memory_from(store, problem, settings)),)
    with ExitStack() as undo:
        writer = store.create(run_id)
        undo.callback(store.delete, run_id)
        undo.enter_context(writer)
        snapshot.take(
            problem.folder,
            writer.folder / SNAPSHOT,
            without=[store.root],
            texts=problem.redacted,
            ignored=problem.ignored,
        )
        surroundings.add_to(writer.folder / SNAPSHOT, problem, settings, store=store.root)
        if early and settings.models:  # while the evaluator loads, in a process of its own
            spawn(litellm, threading.Event())
        runner = runner_for(writer.folder, problem, settings)
        undo.callback(runner.close)
        definition = Definition(
            problem=problem,
            contract=_with_same_questions(store, settings, runner.describe()),
            checksums=problem_copy.checksums(writer.folder),
        )
        early &= not _seeds_need_a_model(settings)
        search = assemble(
            problem, settings, runner, definition.contract, checkpoints=checkpoints, preflight=not early
        )
        files.write_atomic(writer.folder / DEFINITION, definition.model_dump_json().encode())
        state = State(
            settings=settings,
            started_at=datetime.now(UTC).isoformat(),
            checkpoints=checkpoints,
            grants=(grant,) if grant else (),
        )
        session = Session(search, writer, state)
        store.mark_format()
        notes = filter(None, (outside, by_git, definition.contract.note))
        session.begin([Notice(generation=0, kind="contract", text=note) for note in notes])
        if early:
            undo.callback(session.halt)  # before the files of its seeds are removed
            session.start_early()
            search.gateway.preflight(models_used(settings))
        undo.pop_all()
    return session


def _seeds_need_a_model(settings: Settings) -> bool:
    return settings.solver.enabled or bool(settings.screen.embedding_model)


def _with_same_questions(store: Store, settings: Settings, own: Contract) -> Contract:
    """A run that joins a comparison has the questions that this began with, however their files read now."""
    contract, asked = with_questions(own, settings.questions), settings.questions
    if not (settings.comparison and (asked.file or asked.holdout)):
        return contract
    for run_id in (run_id for run_id in store.run_ids() if run_id.startswith(f"{settings.comparison}.")):
        other = stored_state(store, run_id).settings
        if (other.comparison, other.questions) == (settings.comparison, asked):
            begun = Definition.load(store.run_folder(run_id)).contract
            if (begun.instances, begun.holdout) == (contract.instances, contract.holdout):
                break
            note = (
                f"The questions read differently now, so this run has those of {run_id}. "
                "For the new ones, start another comparison with --run-id NAME."
            )
            return replace(own, instances=begun.instances, holdout=begun.holdout, note=note)
    return contract


def runner_for(run_folder: Path, problem: Problem, settings: Settings) -> Runner:
    """Evaluates the run's snapshot of the problem, out of sight of the store that holds it."""
    gaps(settings.sandbox)
    store = run_folder.parent.parent if run_folder.parent.name == "runs" else run_folder
    stores = store, Store.locate().root
    containment = Containment(settings.sandbox, stores, problem.folder, run_folder / "build-cache")
    processors = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    kept = replace(problem, folder=run_folder / SNAPSHOT)
    if settings.dask.address:
        return _cluster_runner(kept, settings, containment)
    return LocalRunner(kept, settings.evaluation, settings.workers or processors or 1, containment)


def _cluster_runner(problem: Problem, settings: Settings, containment: Containment) -> Runner:
    if settings.solver.enabled:
        raise BadInput(
            "This problem asks the solver model (solver.enabled), whose keys and budget stay on this "
            "machine, so Dask workers cannot evaluate it. Run it without --dask."
        )
    if not find_spec("distributed"):
        raise BadInput(
            "--dask needs the package distributed. In EvoAlloc's checkout, run: pip install '.[dask]'"
        )
    from evoalloc_core.evaluation.dask.runner import DaskRunner
    from evoalloc_core.evaluation.dask.worker import RunSetup

    terms = RunSetup(problem, settings.evaluation, containment)
    return DaskRunner(terms, settings.dask, settings.workers, lambda text: print(text, file=sys.stderr))
