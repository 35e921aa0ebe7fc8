"""Opening a session: on a new run, or on one that the store has."""

import os
import re
import secrets
from contextlib import ExitStack
from datetime import UTC, datetime

from evoalloc_core.evaluation.local import LocalRunner
from evoalloc_core.evaluation.runner import Runner
from evoalloc_core.problems.problem import Problem
from evoalloc_core.search.assembly import assemble
from evoalloc_core.settings.run import Settings
from storage import files
from storage.store import Store
from tasks.session import Session
from tasks.state import DEFINITION, Definition, State


def fresh_run_id(problem: str) -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "-", problem).strip("-")[:40] or "run"
    return f"{name}-{datetime.now():%m%d-%H%M}-{secrets.token_hex(2)}"


def start(store: Store, run_id: str, problem: Problem, settings: Settings) -> Session:
    """A new run. If anything is wrong with it, the store is left as it was."""
    with ExitStack() as undo:
        writer = store.create(run_id)
        undo.callback(store.delete, run_id)
        undo.enter_context(writer)
        runner = runner_for(problem, settings)
        undo.callback(runner.close)
        definition = Definition(problem=problem, contract=runner.describe())
        search = assemble(problem, settings, runner, definition.contract)
        files.write_atomic(writer.folder / DEFINITION, definition.model_dump_json().encode())
        session = Session(search, writer, State(settings=settings, started_at=datetime.now(UTC).isoformat()))
        session.begin()
        undo.pop_all()
    return session


def runner_for(problem: Problem, settings: Settings) -> Runner:
    processors = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return LocalRunner(problem, settings.evaluation, settings.workers or processors or 1)
