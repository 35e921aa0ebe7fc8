"""An evaluation stays where it is open. Each load of the evaluator leaves a line in a file."""

import threading
from contextlib import closing, contextmanager
from dataclasses import replace

import pytest
from distributed import Client

from evoalloc_core.base.threads import spawn
from evoalloc_core.evaluation.dask import runner as dask_runner, worker
from evoalloc_core.evaluation.dask.scheduler import SchedulerClient
from evoalloc_core.evaluation.runner import Call
from tests.dask.clusters import EXECUTING
from tests.support.evaluations import evaluate
from tests.support.runs import INSTANCES, rows, run, search_of, write_problem
from tests.support.waiting import until

COUNTING = """
import pathlib
with open({file!r}, "a") as loads:
    print(repr(pathlib.Path(__file__).with_name("initial.py").read_text()), file=loads)
"""
CALLS = [Call("search", index, 0, index) for index in range(2)]
STAGE = Call("search", 0, 0, "evaluate_stage1")
FORMS = {
    "instances": (EXECUTING, CALLS, {"evaluation.spread": False}),
    "a gate": (EXECUTING, CALLS, {"evaluation.gate": "true"}),
    "stages": (
        "evaluate_stage1 = evaluate_stage2 = lambda path: 1",
        [STAGE, Call("search", 1, 0, "evaluate_stage2", (STAGE,))],
        {},
    ),
    "steps": (
        "def evaluate(path):\n    yield from (1, 2, 3)",
        [Call("search", n, 0, steps=3) for n in (0, 1)],
        {},
    ),
    "timing": (EXECUTING, [replace(call, rival="score = 2") for call in CALLS], {"evaluation.timing": True}),
}
CODE = "score = 1  # counted"


@pytest.fixture
def loads(tmp_path):
    """What starts an evaluator that counts, the setting that it needs, and what gives the programs loaded."""
    (file := tmp_path / "count" / "loads").parent.mkdir()
    file.touch()
    settings = {"sandbox.write": [str(file.parent)]}
    return COUNTING.format(file=str(file)), settings, lambda: file.read_text().splitlines()


@pytest.fixture
def tasks(monkeypatch):
    """The Dask tasks that are submitted."""
    submitted, start = [], SchedulerClient.start
    monkeypatch.setattr(SchedulerClient, "start", lambda *a: submitted.append(start(*a)) or submitted[-1])
    return submitted


def take(evaluation, call):
    found = []
    evaluation.step([call], lambda _, result: found.append(result))
    assert [result.status for result in found] == ["ok"]


@contextmanager
def crowded_out(remote, first):
    """An evaluation that has taken a step. Its worker is busy until the block ends, and the other idle."""
    until(lambda: remote.capacity == 2)
    take(ours := remote.open(CODE), first)
    with remote.pool.thread_for(ours._placement):
        yield ours


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(dask_runner, "LEAST_PATIENCE", -1)
    monkeypatch.setattr(dask_runner, "START_UPS_PER_BATCH", -1)


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("form", FORMS)
def test_a_step_waits_for_its_own_worker_and_leaves_the_idle_one_to_others(pair, runner, loads, form):
    (counting, writable, loaded), (evaluator, (first, second), settings) = loads, FORMS[form]
    with runner(pair, counting + evaluator, **writable, **settings) as remote:
        with crowded_out(remote, first) as ours:
            waiting = spawn(lambda: take(ours, second), threading.Event())
            until(lambda: remote.capacity == 3)
            assert evaluate(remote, "score = 3", [first])[0].status == "ok"
            assert not waiting.done()
        waiting.result(30)
        assert remote.capacity == 2
    assert loaded().count(repr(CODE)) == 1


def test_instances_wait_too_and_move_only_once_that_has_cost_more_than_a_load(pair, runner, loads, request):
    counting, writable, loaded = loads
    with runner(pair, counting + EXECUTING, **writable) as remote:
        with crowded_out(remote, CALLS[0]) as ours:
            waiting = spawn(lambda: take(ours, CALLS[1]), threading.Event())
            until(lambda: remote.capacity == 3)
        waiting.result(30)
        assert len(loaded()) == 1
        request.getfixturevalue("impatient")
        with remote.pool.thread_for(replace(ours._placement)):
            take(ours, CALLS[1])
        assert len(loaded()) == 2


def test_siblings_that_race_and_pause_load_the_evaluator_once_each(pair, store, tmp_path, loads):
    counting, writable, loaded = loads
    problem = write_problem(tmp_path / "problem", evaluator=counting + INSTANCES.replace("holdout", "unused"))
    search = {"max_candidates": 16, "evaluation.noisy": False, "evaluation.spread": False} | writable
    run(store, problem, "there", dask=pair, **search)
    there = loaded()
    run(store, problem, "here", **search)
    assert sorted(there) == sorted(loaded()[len(there) :])
    assert rows(store, "from decisions where action = 'STOP'", "there")
    assert search_of(store, "there") == search_of(store, "here")


def test_steps_share_a_task_until_another_wants_its_thread(pair, runner, tasks, monkeypatch):
    monkeypatch.setattr(worker, "IDLE_SECONDS", 600)
    with runner(pair, workers=1) as remote, closing(remote.open(CODE)) as ours:
        for _ in range(5):
            take(ours, CALLS[0])
        assert len(tasks) == 1
        with Client(pair, set_as_default=False) as other:
            assert other.submit(abs, -1, workers=[ours._placement.worker.address]).result(30) == 1
        take(ours, CALLS[0])
        assert len(tasks) == 2


def test_a_step_that_is_sent_to_a_task_as_it_ends_is_taken_by_the_next(
    pair, runner, loads, tasks, monkeypatch
):
    counting, writable, loaded = loads
    monkeypatch.setattr(worker, "IDLE_SECONDS", 0)
    with runner(pair, counting + EXECUTING, **writable) as remote, closing(remote.open(CODE)) as ours:
        for _ in range(5):
            take(ours, CALLS[0])
    assert (len(tasks), len(loaded())) == (5, 1)
