"""A run that is started and resumed in processes that can be killed, and the checks on what they leave."""

import json
import multiprocessing
import os
import re
import signal
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from multiprocessing import forkserver
from pathlib import Path
from unittest import mock

import psutil

from evoalloc_core.evaluation.calls import RESULTS
from evoalloc_core.evaluation.local import LocalEvaluation, LocalRunner
from evoalloc_core.evaluation.results import failure, interpret
from evoalloc_core.models import endpoints
from evoalloc_core.models.endpoint import Completion, Endpoint
from evoalloc_core.problems.problem import Contract
from storage import files
from storage.journal import FileJournal
from storage.store import Store
from storage.writer import RunWriter
from tasks.run.resuming import resume
from tests.resume.model import EVALUATOR, SETTINGS, reply
from tests.support.runs import open_run, play, rows, search_of, write_problem

ROOT = Path(__file__).parents[2]
MODEL = {"models": [{"name": "openai/scripted"}], "api_base": "http://127.0.0.1:1/v1"}
"""Nothing is sent there: `_attempt` answers in the process."""


@dataclass(frozen=True)
class KillableRun:
    """A folder with a problem, a store for its run `r`, and a log of the run's paid results."""

    folder: Path
    evaluator: str = EVALUATOR

    @property
    def store(self):
        return Store(self.folder / "store")

    @property
    def problem(self):
        return write_problem(self.folder / "line", evaluator=self.evaluator, settings=SETTINGS)

    def note(self, event, name):
        with (self.folder / "log").open("a") as log:
            log.write(json.dumps([event, name]) + "\n")

    def noted(self, *events):
        log = self.folder / "log"
        lines = log.read_text().splitlines() if log.exists() else []
        return [(event, name) for event, name in map(json.loads, lines) if event in events]

    def watch(self):
        """Log each result as this process receives it, and again once it is on disk."""
        put = FileJournal.put

        def watched(journal, key, value):
            name = _entry(journal.path, key)
            self.note("paid", name)
            put(journal, key, value)
            if value.get("status") != "abandoned":
                self.note("kept", name)

        FileJournal.put = watched

    def paid_twice(self):
        """The results that arrived again after they had reached the disk."""
        kept, twice = set(), []
        for event, name in self.noted("paid", "kept"):
            if event == "kept":
                kept.add(name)
            elif name in kept:
                twice.append(name)
        return twice

    def unaccounted(self):
        """How far the tables' proposals, replies and evaluations are from what reached the journals.

        Under `lag: auto` no two runs are alike, so this stands in for `outcome`.
        """
        kept = {name for _, name in self.noted("kept")}
        counts = {
            "proposal/": "select count(*) as n from candidates where operator not in ('seed', 'reconsider')",
            "llm/": "select count(*) as n from llm_calls where status = 'ok'",
        }
        paid = {name for _, name in self.noted("paid")}
        faults = len(rows(self.store, "select candidate_id from episodes group by all having count(*) > 1"))
        for kind, sql in counts.items():
            least, most = (sum(f" {kind}" in name for name in names) for names in (kept, paid))
            found = rows(self.store, sql)[0]["n"]
            faults += max(0, least - found, found - most)
        evaluated = {name.split("/")[1] for name in kept if f" {RESULTS}" in name}
        recorded = {row["candidate_id"] for row in rows(self.store, "select candidate_id from evaluations")}
        return faults + len(evaluated - recorded)

    def outcome(self):
        calls = "select * exclude (created_at, seconds) from llm_calls order by all"
        timed = "created_at, started_at, seconds, allocator_seconds, waiting_seconds"
        run = f"select * exclude ({timed}, config) from runs"
        best = self.store.run_folder("r") / "best" / "initial.py"
        found = {"llm_calls": rows(self.store, calls), "runs": rows(self.store, run)}
        return search_of(self.store, "r") | found | {"best": best.read_text()}


def begin(killable, settings, *, quick=False, fatal=False):
    """A process that starts or resumes the run. It is forked from one that has done the imports."""
    process = _warm().Process(target=_attempt, args=(killable, settings, quick, fatal))
    process.start()
    return process


def finish(killable, settings, **how):
    """The exit code of a process that starts or resumes the run."""
    process = begin(killable, settings, **how)
    process.join(120)
    if process.exitcode is None:
        process.kill()
        raise TimeoutError("The run hangs.")
    return process.exitcode


def _attempt(killable, settings, quick, fatal):
    killable.watch()
    endpoints.Endpoint = _Scripted
    if quick:
        LocalRunner.describe = lambda _: Contract("instances", (1, 2, 3), (20,))
        LocalEvaluation.step = _evaluate_here
    if fatal:
        _die_at_a_new_boundary(killable)
    store = killable.store
    exists = store.exists("r")
    with resume(store, "r") if exists else open_run(store, killable.problem, **MODEL, **settings) as session:
        session.run(play)


def survivors(processes):
    """Those of the processes that are still there after ample time to go."""

    def lives(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + 30
    while (processes := list(filter(lives, processes))) and time.monotonic() < deadline:
        time.sleep(0.02)
    return processes


@cache
def _warm():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.resume.warm"])
    with mock.patch.dict(os.environ, PYTHONPATH=str(ROOT)):
        forkserver.ensure_running()
    return context


class _Scripted(Endpoint):
    """Answers without LiteLLM, which takes longer to import than a run takes."""

    def __init__(self, settings):
        self.settings, self._key, self._prices = settings, None, None

    def options(self, schema, parameters):
        return {"schema": schema and schema.model_config["title"]}

    def send(self, system, user, options, timeout):
        return Completion("ok", reply(options["schema"], user), 100, 20, None)


def _evaluate_here(evaluation, calls, deliver):
    """Spares each of hundreds of attempts the start of an evaluator's process."""
    program = {}
    exec(evaluation._code, program)
    for call in calls:
        try:
            score = -abs(program["f"](call.instance) - (3 * call.instance + 7))
        except ZeroDivisionError:
            deliver(call, failure("error", "division by zero", 0.0))
            return
        deliver(call, interpret(score, 0.0, None))


def _entry(journal_path, key):
    """What a result is, whichever try or process it came from."""
    request = re.sub(r"/\d{4}$", "", key)
    return f"{journal_path.stem.partition('-')[2]} {request}"


def _die_at_a_new_boundary(killable):
    """SIGKILL halfway through the first write that no process has died in, and after each manifest."""
    passed, turn, doing = {name for _, name in killable.noted("died")}, threading.RLock(), ["opening"]
    append, write_atomic, commit = files.append, files.write_atomic, RunWriter.commit

    def boundary(name, tear=lambda: None):
        with turn:
            if name not in passed:
                tear()
                killable.note("died", name)
                os.kill(os.getpid(), signal.SIGKILL)

    def appending(path, data, *, at):
        name = _entry(path, json.loads(data)["key"])
        boundary(name, lambda: append(path, data[: len(data) // 2], at=at))
        append(path, data, at=at)

    def writing(path, data, *, scratch=None):
        name = f"{doing[0]} {path.relative_to(killable.store.root)}"
        boundary(name, lambda: write_atomic((scratch or path.parent) / ".torn.tmp", data[: len(data) // 2]))
        write_atomic(path, data, scratch=scratch)
        if path.name == "manifest.json":
            boundary(f"{name} written")

    def committing(writer, rows, run, state, *, drops=()):
        doing[0] = drops[0] if drops else "opening"
        commit(writer, rows, run, state, drops=drops)
        doing[0] = f"after-{doing[0]}"

    files.append, files.write_atomic, RunWriter.commit = appending, writing, committing
