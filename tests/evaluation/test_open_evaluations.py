"""In a run, one process and one scratch folder serve a candidate from its first step to its last."""

import os
import signal
import threading
from collections import Counter
from contextlib import closing

import pytest

from evoalloc import Allocator, Verdict, register_allocator
from evoalloc_core.evaluation.runner import Call
from tasks.run.resuming import resume
from tests.support.evaluations import evaluate
from tests.support.runs import INSTANCES, open_run, play, rows, run, write_problem

LOGS_ITS_LOADS = """
import json
with open({log!r}, "a") as log:
    print(json.dumps(open("initial.py").read()), file=log)
"""
BUILDS = """
import pathlib, runpy, time

def evaluate_stage1(path):
    time.sleep(0.02)
    pathlib.Path("built").write_text(str(runpy.run_path(path)["f"](1)))
    return {"score": 1, "built": True}

def evaluate_stage2(path):
    return float(pathlib.Path("built").read_text())
"""


class StageByStage(Allocator):
    def decide(self, brief, evidence, strategy):
        if evidence.empty:
            return Verdict("PARTIAL_EVAL", "Build it.", (0,))
        self.between_stages()
        return Verdict.grant(evidence, "Run it.")

    @staticmethod
    def between_stages():
        pass


@pytest.fixture
def staged(tmp_path):
    register_allocator("stage-by-stage", StageByStage)
    return write_problem(tmp_path / "p", evaluator=BUILDS)


def assert_each_has_the_score_that_it_built(store, count):
    found = rows(store, "select code, score from candidates join episodes using (candidate_id)")
    assert len(found) == 1 + count
    for row in found:
        exec(row["code"], program := {})
        assert row["score"] == program["f"](1)


def test_learned_loads_the_evaluator_once_for_each_candidate_that_it_evaluates(store, tmp_path):
    log = tmp_path / "log" / "loads"
    problem = write_problem(tmp_path / "p", evaluator=LOGS_ITS_LOADS.format(log=str(log)) + INSTANCES)
    run(store, problem, max_candidates=24, sandbox={"write": [str(log.parent)]}, evaluation={"spread": False})
    raced = "from evaluations where cause not in ('seed', 'holdout')"
    steps = rows(store, f"select count(*) as n {raced} group by candidate_id")
    loads = Counter(log.read_text().splitlines())
    assert max(row["n"] for row in steps) > 3
    # The seed is also described and repeated, and it and the best meet the holdout.
    assert sorted(loads.values()) == [1] * (len(steps) - 1) + [2, 4]


def test_a_stage_finds_the_files_of_the_stage_before(store, staged):
    run(store, staged, allocator="cascade", max_candidates=3)
    assert_each_has_the_score_that_it_built(store, 3)


def test_candidates_that_wait_for_a_decision_leave_the_worker_to_others(store, staged, monkeypatch):
    monkeypatch.setattr("evoalloc_core.search.assembly.MEMORY_PERCENT", 101)
    monkeypatch.setattr(StageByStage, "between_stages", threading.Barrier(4, timeout=60).wait)
    run(store, staged, allocator="stage-by-stage", max_candidates=4, workers=1)
    assert_each_has_the_score_that_it_built(store, 4)
    seconds = "select sum(seconds) as s from {} where generation = 1 and {} = 1"
    second_stages = seconds.format("evaluations", "step"), seconds.format("instance_results", "instance")
    with_setup, alone = (rows(store, sql)[0]["s"] for sql in second_stages)
    assert with_setup == pytest.approx(alone)  # so none was loaded again, or repeated its first stage


def test_a_resume_between_stages_repeats_the_first_and_counts_its_time(store, staged, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(StageByStage, "between_stages", interrupt)
        session = open_run(store, staged, allocator="stage-by-stage", max_candidates=1)
        with pytest.raises(KeyboardInterrupt), session:
            session.run(play)
    with resume(store, "r") as session:
        session.run(play)
    assert_each_has_the_score_that_it_built(store, 1)
    first, second = rows(store, "from evaluations where generation = 1 order by step")
    (call,) = rows(store, "from instance_results where generation = 1 and instance = 1")
    assert first["work"] + second["work"] == pytest.approx(1)
    assert second["seconds"] - call["seconds"] >= 0.02


def test_a_stage_that_fails_when_it_is_repeated_fails_the_one_that_needs_it(make_runner):
    second = Call("search", 1, 0, "evaluate_stage2", (Call("search", 0, 0, "evaluate_stage1"),))
    (result,) = evaluate(make_runner(BUILDS), "def f(x): return 1 / 0", [second])
    assert result.status == "error"
    assert "ZeroDivisionError" in result.feedback


def test_a_process_that_dies_between_steps_is_started_again(make_runner):
    code, found = "import os; result = os.getpid()", []
    with closing(make_runner().open(code)) as evaluation:
        for index in range(2):
            evaluation.step([Call("search", index, 0, index)], lambda _, result: found.append(result))
            os.kill(int(found[-1].score), signal.SIGALRM)
    assert [result.status for result in found] == ["ok", "ok"]
    assert found[0].score != found[1].score
