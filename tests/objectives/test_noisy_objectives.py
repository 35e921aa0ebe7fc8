"""Constraints and objectives that vary by chance, with an evaluator in this process."""

import random

import pytest

from evoalloc_core.evaluation.runner import UnitResult
from tests.support.evaluations import InProcessRunner
from tests.support.runs import SEED, open_run, play, rows, write_problem

EVALUATOR = "instances = lambda: [1, 2]\nholdout = lambda: [3]\nevaluate_instance = lambda path, x: 0\n"
TWO = {"evaluation.objectives": {"score": "maximize", "seconds": "minimize"}}
FLAKY = {"evaluation.constraints": "late == false", "evaluation.noisy": True}
FIRST_CONFIRMATION, FIRST_RUN_OFF_REPEAT = 2, 4


class Runner(InProcessRunner):
    """Every edit beats the seed, and `seconds` is noise alone."""

    def __init__(self, is_late=lambda code, call: False):
        self.is_late = is_late

    def step(self, code, calls, deliver):
        for call in calls:
            score = 0.0 if code == SEED else random.Random(code).random()
            seconds = 100 + random.Random(repr((code, call.index, call.repeat))).random()
            metrics = {"seconds": seconds, "late": self.is_late(code, call)}
            deliver(call, UnitResult("ok", score, metrics=metrics, feedback="Long remarks. " * 40))


@pytest.fixture
def go(store, tmp_path):
    def go(runner, **settings):
        problem = write_problem(tmp_path / "problem", evaluator=EVALUATOR)
        with open_run(store, problem, allocator="full", max_candidates=8, **settings) as session:
            session.search.evaluations.workers.runner.close()
            session.search.evaluations.workers.runner = runner
            session.run(play)
        return rows(store, "from runs")[0], [notice["text"] for notice in rows(store, "from notices")]

    return go


@pytest.mark.parametrize("noisy", [None, True])
def test_a_noisy_objective_gets_a_tolerance(go, noisy):
    run, notices = go(Runner(), **TWO, **{"evaluation.noisy": noisy})
    assert (run["front"], run["noisy"]) == ([run["best_id"]], bool(noisy))
    assert any("under 5% in `seconds` is a tie" in text for text in notices)


def test_a_breach_on_a_confirmation_or_the_holdout_is_told_as_one(go, store):
    def is_late(code, call):
        return call.split == "holdout" or (code != SEED and call.repeat >= FIRST_CONFIRMATION)

    run, notices = go(Runner(is_late), **FLAKY)
    confirmed = rows(store, "select outcome, violation from episodes where confirmations > 0 group by all")
    assert (run["best_id"], confirmed) == ("g0-0", [{"outcome": "invalid", "violation": 1}])
    assert "g0-0 failed on the holdout: It breaks the constraint `late == false`, with 1." in notices


def test_a_member_that_fails_in_the_run_off_gives_way_to_the_next_best(go, store):
    broke = []

    def is_late(code, call):
        if call.repeat >= FIRST_RUN_OFF_REPEAT and not broke and code != SEED:
            broke.append(code)
        return code in broke

    run, notices = go(Runner(is_late), **TWO, **FLAKY)
    first, second = (
        each["candidate_id"] for each in rows(store, "from episodes order by score desc limit 2")
    )
    assert (run["best_id"], run["front"]) == (second, [second])
    assert any(text.startswith(f"{first} failed on a repeat in the run-off: It breaks") for text in notices)
