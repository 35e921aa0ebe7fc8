"""Whole runs on evaluators that are one call, followed step by step."""

import itertools
import time
from collections import Counter

import pytest

import evoalloc
from evoalloc import Allocator, BadInput, Verdict, register_allocator
from evoalloc_core.analysis.replay.playback import replay, replay_settings
from evoalloc_core.settings.layers import Layer
from tasks.run.resuming import resume
from tasks.run.state import stored_trace
from tests.support.listed import listed
from tests.support.loops import CASES, FORMS, write_loop
from tests.support.runs import open_run, play, rows, run, search_of, write_problem


def test_the_three_forms_make_one_search_and_its_work_is_what_the_evaluator_did(store, tmp_path):
    searches = []
    for form in FORMS:
        problem, settings, begun = write_loop(tmp_path / form, form)
        found = run(store, problem, form, budget=4, **settings)
        assert found["best_score"] > found["seed_score"] and found["candidates"] > 2 * found["work"]
        assert len(begun()) == round(CASES * (found["work"] + 2))  # the seed, and its repeat for noise
        searches.append(rows(store, "select candidate_id, path, round(score, 9) from episodes", form))
    assert searches[0] == searches[1] == searches[2]
    stopped = (
        "from evaluations join cases using (candidate_id) where path[-1] = 'STOP' and cases.cause is null"
    )
    assert {row["fidelity"] for row in rows(store, stopped, "report")} == {"partial"}


@pytest.mark.parametrize(
    ("allocator", "steps"),
    [
        *itertools.product(["full", "random", "lineage-ucb"], ["cases"]),
        *itertools.product(["cascade", "halving", "race"], ["cases", "curve"]),
    ],
)
def test_every_allocator_without_a_model_takes_steps(store, tmp_path, allocator, steps):
    curve = "\ndef evaluate(path):\n    for x in range(1, 13):\n        yield score_of(path, 1) - 1 / x\n"
    problem, settings, _ = write_loop(tmp_path, evaluator=curve if steps == "curve" else None, steps=steps)
    bodies = [f"return {-number} * x" for number in range(1, 4)] + ["return 3 * x + 7"]
    found = run(store, problem, allocator=allocator, **listed(*bodies), **settings)
    if allocator not in ("random", "lineage-ucb"):
        assert found["best_score"] == pytest.approx(-1 / 12 if steps == "curve" else 0)
    if allocator in ("cascade", "halving") or (allocator, steps) == ("race", "cases"):
        assert found["work"] < 2.5


def test_an_explored_candidate_goes_on_in_its_own_process(store, tmp_path):
    problem, settings, begun = write_loop(tmp_path)
    run(store, problem, allocator={"exploration_rate": 1}, **listed("return -x", "return -2 * x"), **settings)
    assert [row["cause"] for row in rows(store, "from cases")] == ["explore"] * 2
    assert list(Counter(process for process, _ in begun()).values()) == [CASES] * 4


def test_a_candidate_may_take_more_or_fewer_steps_than_the_seed(store, tmp_path):
    evaluator = """
def evaluate(path):
    count = int(runpy.run_path(path)["f"](6))
    for step in range(count):
        yield 1
    return count
"""
    problem, settings, _ = write_loop(tmp_path, evaluator=evaluator)
    found = run(store, problem, **listed("return 0", "return 1", "return 30"), **settings)
    cases = rows(store, "select score, work from cases order by slot")
    assert [tuple(case.values()) for case in cases] == [(0, 0.25), (1, 0.5), (30, 1)]
    assert (found["seed_score"], found["best_score"]) == (4, 30)


@pytest.mark.parametrize("form", FORMS)
def test_forged_steps_gain_evaluation_and_never_a_score(store, tmp_path, form):
    forged = (
        "from evoalloc.kit import report; [(report(99), print('score 99')) for _ in range(12)]; return -x"
    )
    problem, settings, _ = write_loop(tmp_path, form)
    found = run(store, problem, **listed(forged), **settings)
    (case,) = rows(store, "from cases")
    assert (case["score"], case["outcome"], found["best_id"]) == (-33, "no_gain", "g0-0")


def test_steps_are_no_score_for_an_evaluator_that_returns_nothing(store, tmp_path):
    evaluator = "from evoalloc.kit import report\ndef evaluate(path):\n    report(1)\n    report(2)\n"
    with pytest.raises(evoalloc.EvoAllocError, match="returned None"):
        run(store, write_problem(tmp_path / "p", evaluator=evaluator), budget=2)


def test_steps_that_run_the_wrong_way_deny_nothing_and_the_user_is_told(store, tmp_path):
    text = FORMS["report"][0].replace("report(scores[-1])", "report(-scores[-1])")
    problem, settings, _ = write_loop(tmp_path, evaluator=text)
    found = run(store, problem, **listed(*(f"return {n / 4} * x + 7" for n in range(1, 17))), **settings)
    assert (found["best_score"], found["full_evals"]) == (0, 16)
    (warning,) = rows(store, "select text from notices where text like '%do not predict%'")
    assert "run the other way" in warning["text"]


def test_steps_on_another_scale_deny_once_they_have_proved_themselves(store, tmp_path):
    text = FORMS["report"][0].replace("sum(scores) / len(scores)", "1 / (1 - sum(scores))")
    problem, settings, _ = write_loop(tmp_path, evaluator=text)
    run(store, problem, **listed(*(f"return {-n} * x" for n in range(1, 16)), "return 3 * x + 7"), **settings)
    outcomes = [row["outcome"] for row in rows(store, "from cases order by generation, slot")]
    assert outcomes == ["no_gain"] * 8 + [None] * 7 + ["new_best"]


def test_a_run_resumes_in_the_middle_of_its_candidates_and_can_be_replayed(store, tmp_path):
    problem, settings, _ = write_loop(tmp_path, "report")
    settings |= {"budget": 4}
    calm = run(store, problem, "calm", **settings)
    with pytest.raises(KeyboardInterrupt), open_run(store, problem, **settings) as session:
        journal, puts = session.journal(1), itertools.count()
        put = journal.put

        def interrupted(key, value):
            if key.startswith("evaluation/") and next(puts) >= 15:
                raise KeyboardInterrupt
            put(key, value)

        journal.put = interrupted
        session.run(play)
    with resume(store, "r") as session:
        session.run(play)
    assert search_of(store, "r") == search_of(store, "calm")

    run(store, problem, "all", allocator="full", **settings | {"budget": 16})
    replayed = replay(stored_trace(store, "all"), replay_settings([Layer("the test", {})]))
    paid = [len(fate.units) for fate in replayed.fates]
    assert max(paid) == CASES + 1 and sum(paid) < 0.7 * len(paid) * CASES and calm["candidates"] > 4


def test_a_plug_in_that_takes_its_time_does_not_use_up_the_deadline(store, tmp_path):
    class Thoughtful(Allocator):
        def decide(self, brief, evidence, strategy):
            time.sleep(2.5 * (len(evidence.units) == 1))
            return Verdict("PARTIAL_EVAL", "One more.", (len(evidence.units),))

    register_allocator("thoughtful", Thoughtful)
    problem, settings, _ = write_loop(tmp_path, timeout=2)
    found = run(store, problem, allocator="thoughtful", **listed("return 3 * x + 7"), **settings)
    assert found["best_score"] == 0


@pytest.mark.parametrize(
    ("evaluation", "cause"),
    [
        ({"progress": "score"}, "put the number in brackets"),
        ({"progress": "score (("}, "no regular expression"),
        ({"progress": "score (.*)"}, "this one has instances"),
        ({"steps": "epochs"}, "'cases' or 'curve'"),
    ],
)
def test_settings_that_cannot_work_are_refused(store, tmp_path, evaluation, cause):
    with pytest.raises(BadInput, match=cause):
        run(store, write_problem(tmp_path / "p"), evaluation=evaluation)


def test_a_siblings_forged_steps_deny_no_winner_and_do_not_undo_the_proof(store, tmp_path):
    problem, settings, _ = write_loop(tmp_path, "progress")
    losers = [f"return {-n} * x" for n in range(1, 9)]
    bodies = ["print('score 0'); " * 12 + "return -9 * x", "return 2 * x + 5", "return 2.5 * x + 5", *losers]
    found = run(store, problem, **listed(*bodies), **settings)
    assert found["best_id"] == "g1-2"
    assert [row["outcome"] for row in rows(store, "from cases where generation = 2")] == [None] * 3


def test_a_pattern_that_matches_nothing_is_told(store, tmp_path):
    problem, settings, _ = write_loop(tmp_path, "progress", progress="accuracy (.*)")
    run(store, problem, max_candidates=1, **settings)
    assert rows(store, "from notices where text like 'evaluation.progress has no effect%'")
