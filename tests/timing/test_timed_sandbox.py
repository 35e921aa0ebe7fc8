"""Timed runs in the real sandbox. A program states its own time, so no clock decides a result."""

import os
import sys
from contextlib import closing

import psutil
import pytest

from evoalloc import BadInput, Proposal, register_mutator
from evoalloc_core.evaluation import pairing
from evoalloc_core.evaluation.containment import Containment
from evoalloc_core.evaluation.cores import physical_cores
from evoalloc_core.evaluation.local import LocalRunner
from evoalloc_core.evaluation.runner import Call
from evoalloc_core.problems.prepare import prepare
from evoalloc_core.settings.layers import Layer
from tests.dask.clusters import Cluster
from tests.support.evaluations import evaluate
from tests.support.runs import run, write_problem
from tests.support.waiting import until

SEED = "def cost():\n    return 2.0\n"
COST = "import runpy\ncost = lambda path: runpy.run_path(path)['cost']()\n"
PLAIN = COST + "evaluate = cost\n"
FORMS = {
    "command": ("", {"evaluation.command": "sed -n s/.*return//p {program}"}),
    "gate": (
        COST + "evaluate = lambda path: cost('built.py')",
        {"evaluation.gate": ["sh", "-c", "test ! -e built.py && cp $0 built.py", "{program}"]},
    ),
    "stages": (
        COST + "runs = []\nevaluate_stage1 = lambda path: runs.append(1) or 0\n"
        "evaluate_stage2 = lambda path: cost(path) * len(runs)",
        {},
    ),
}
WHERE = """
import os, subprocess, sys
from evoalloc.kit import call

def evaluate(path):
    started = subprocess.check_output([sys.executable, "-c", "import os; print(*os.sched_getaffinity(0))"])
    places = [os.sched_getaffinity(0), call(path, "where"), map(int, started.split())]
    return {"score": 1, "places": list(map(sorted, places)), "pid": os.getpid()}
"""


class Halving:
    def propose(self, assignment, ask):
        return Proposal(code=SEED.replace("2.0", "1.0"), operator="halve")


def timed_run(store, folder, evaluator, **settings):
    register_mutator("halving", Halving())
    flags = {"evaluation.timing": True, "evaluation.repeats": 6, "mutator": "halving", "max_candidates": 1}
    found = run(store, write_problem(folder / "problem", SEED, evaluator), budget=3, **flags | settings)
    return found["best_id"], found["seed_score"], found["best_score"]


def runner_of(folder, evaluator, **settings):
    flags = [Layer("the test", {"evaluation.timing": True} | settings)]
    prepared = prepare(str(write_problem(folder, SEED, evaluator)), flags=flags)
    containment = Containment(prepared.settings.sandbox)
    return closing(LocalRunner(prepared.problem, prepared.settings.evaluation, 1024, containment))


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_evaluator_can_be_timed(store, tmp_path, form):
    evaluator, settings = FORMS[form]
    assert timed_run(store, tmp_path, evaluator, **settings) == ("g1-0", 2, 1)


def test_a_cluster_can_time(store, tmp_path):
    with Cluster(tmp_path) as cluster:
        cluster.add(threads=2)
        assert timed_run(store, tmp_path, PLAIN, dask=cluster.address) == ("g1-0", 2, 1)


def test_the_last_stage_must_give_the_time_itself(store, tmp_path):
    evaluator = "evaluate_stage1 = lambda path: 1.5\nevaluate_stage2 = lambda path: {'checked': 1}\n"
    with pytest.raises(BadInput, match="The result has no `score`"):
        timed_run(store, tmp_path, evaluator)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux pins processes")
def test_all_that_an_evaluation_starts_follows_its_core_and_is_held_between_calls(tmp_path):
    code, results, cores = "import os\nwhere = lambda: os.sched_getaffinity(0)\n", [], physical_cores()
    before = os.sched_getaffinity(0)
    with runner_of(tmp_path, WHERE) as runner, closing(runner.open(code)) as evaluation:
        assert runner.capacity == len(cores)
        evaluation.step([Call("search", 0, 0)], lambda _, result: results.append(result))
        assert results[0].metrics["places"] == [list(cores[0])] * 3
        until(lambda: psutil.Process(results[0].metrics["pid"]).status() == psutil.STATUS_STOPPED)
        if len(cores) > 1:
            with runner._cores.take():
                evaluation.step([Call("search", 0, 1)], lambda _, result: results.append(result))
            assert results[1].metrics == results[0].metrics | {"places": [list(cores[1])] * 3}
    assert os.sched_getaffinity(0) == before


def test_a_far_slower_call_is_not_waited_for(tmp_path, monkeypatch):
    monkeypatch.setattr(pairing, "CUTOFF_SECONDS", 0.1)
    with runner_of(tmp_path, PLAIN) as runner:
        (result,) = evaluate(runner, "import time\ntime.sleep(3600)\n", [Call("search", 0, 0, rival=SEED)])
    assert result.status == "timeout"
    assert result.feedback.startswith("It is far slower than the best program, and was stopped after")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts processes")
def test_the_limits_bind_quick_calls(tmp_path):
    code = "import subprocess, time\n[subprocess.Popen(['sleep', '99']) for _ in 'abc']\ntime.sleep(0.02)\n"
    with runner_of(tmp_path, PLAIN, **{"sandbox.processes": 3}) as runner:
        (result,) = evaluate(runner, code + SEED, [Call("search", 0, 0)])
    assert "sandbox.processes" in result.feedback
