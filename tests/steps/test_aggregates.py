"""Scores that are not the mean of the instances, and races that are right for them."""

import random
import statistics
from dataclasses import replace

import numpy as np
import pytest

from evoalloc import AskTell, BadInput, EvoAllocError
from evoalloc_core.allocation.racing.edits import Edits
from evoalloc_core.allocation.racing.instances import InstanceRace
from evoalloc_core.evaluation.durations import Durations
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.records.tables import InstanceResult
from tests.support.listed import listed
from tests.support.runs import rows, run, write_problem
from tests.support.situations import case

TRUTHS = {
    "geomean": statistics.geometric_mean,
    "median": np.median,
    "min": min,
    "max": max,
    "p95": lambda scores: np.percentile(scores, 95),
}
F1 = """\
import runpy
instances = lambda: range(60)
holdout = lambda: range(60, 80)

def evaluate_instance(path, x):
    return {"truth": x % 10 == 0, "said": runpy.run_path(path)["f"](x) == 1}

def f1(results):
    hits = sum(r["truth"] and r["said"] for r in results)
    said = sum(r["said"] for r in results)
    return {"score": 2 * hits / (said + sum(r["truth"] for r in results)), "precision": hits / said}
"""


def told(allocator, step, scores):
    while not step.done:
        step = allocator.tell(step, [scores[n] for n in step.instances])
    return step


def race(aggregate, seed, **keywords):
    allocator = AskTell(len(seed), seed=0, settings={"evaluation.aggregate": aggregate}, **keywords)
    return allocator, told(allocator, allocator.add_seed("seed"), seed)


@pytest.mark.parametrize("aggregate", TRUTHS)
def test_a_named_aggregate_scores_a_run_its_holdout_and_its_repeats(store, tmp_path, aggregate):
    evaluator = (
        "instances = lambda: range(1, 9)\nholdout = lambda: [2, 8]\nevaluate_instance = lambda _, x: x * x"
    )
    settings = {"aggregate": aggregate.upper(), "repeats": 2}
    found = run(
        store, write_problem(tmp_path / "p", evaluator=evaluator), max_candidates=1, evaluation=settings
    )
    assert found["seed_score"] == pytest.approx(TRUTHS[aggregate]([x * x for x in range(1, 9)]))
    assert found["holdout_seed_score"] == pytest.approx(TRUTHS[aggregate]([4, 64]))


@pytest.mark.parametrize("allocator", ["learned", "race"])
@pytest.mark.parametrize(
    ("aggregate", "direction", "edit"),
    [
        ("geomean", "maximize", lambda x: 3 * x if x < 30 else 0.8 * x),
        ("min", "maximize", lambda x: max(2, 0.5 * x)),
        ("p95", "minimize", lambda x: min(200, 3 * x)),
        ("median", "maximize", lambda x: 1.2 * x if 5 < x < 100 else 0.5 * x),
    ],
)
def test_a_winner_is_kept_though_its_mean_is_worse(allocator, aggregate, direction, edit):
    seed = random.Random(1).sample([1.17**n for n in range(40)], 40)
    asktell, _ = race(aggregate, seed, direction=direction, allocator=allocator)
    child = list(map(edit, seed))
    assert (sum(child) < sum(seed)) == (direction == "maximize")
    assert told(asktell, asktell.offer("child", "c0"), child).new_best


@pytest.mark.parametrize("luck", range(3))
def test_a_better_worst_case_is_kept_though_each_result_varies_widely(luck):
    rng = random.Random(luck)
    seed = [0.0] * 4 + [rng.random() ** 2 for _ in range(196)]
    asktell, _ = race("min", seed)
    child = [0.01, 0.2, 0.02, 0.05] + [0.01 + x * rng.uniform(0.5, 1.5) for x in seed[4:]]
    assert told(asktell, asktell.offer("child", "c0"), child).new_best


@pytest.mark.parametrize(
    ("aggregate", "direction", "seed", "child"),
    [
        ("min", "maximize", [0.0] * 40, 1.0),
        ("min", "maximize", [0.0, 1.0] * 50, 1.0),
        ("median", "maximize", [0.0] * 40, 1.0),
        ("p95", "minimize", [10.0] * 40, 1.0),
    ],
)
def test_a_child_that_mends_all_of_a_tied_seed_is_kept(aggregate, direction, seed, child):
    asktell, _ = race(aggregate, seed, direction=direction)
    assert told(asktell, asktell.offer("child", "c0"), [child] * len(seed)).new_best


def test_a_worst_case_that_is_not_mended_is_stopped_on_that_instance():
    seed = [5.0] * 17 + [1.0] + [5.0] * 22
    asktell, _ = race("min", seed)
    step = asktell.offer("child", "c0")
    assert step.instances == (17,) and asktell.tell(step, [1.0]).done


def test_an_f1_is_exact_and_its_race_keeps_a_winner_that_is_less_accurate(store, tmp_path):
    seed = "# EVOLVE-BLOCK-START\ndef f(x):\n    return x in (0, 60)\n# EVOLVE-BLOCK-END\n"
    losers = [f"return x == 0 or x % 10 > {n}" for n in range(7)]
    bodies = [*losers, "return x % 5 == 0", "return x % 5 == 0 or x % 2", "return x % 10 == 0 or x == 5"]
    problem = write_problem(tmp_path / "p", seed, F1)
    found = run(store, problem, evaluation={"aggregate": "f1"}, **listed(*bodies))
    scores = rows(store, "select score, metrics from cases where outcome = 'new_best' order by generation")
    assert [row["score"] for row in scores] == pytest.approx([2 / 3, 12 / 13])
    assert '"precision": 0.5' in scores[0]["metrics"]
    assert (found["seed_score"], found["holdout_best_score"]) == pytest.approx((2 / 7, 1))
    assert found["work"] < 6 and not found["noisy"]


def test_an_aggregate_that_raises_fails_the_candidate(store, tmp_path):
    problem = write_problem(tmp_path / "p", evaluator=F1)
    run(store, problem, allocator="full", evaluation={"aggregate": "f1"}, **listed("return 0"))
    (case,) = rows(store, "from cases")
    assert case["outcome"] == "invalid" and "ZeroDivisionError" in case["feedback"]


def test_aggregates_that_cannot_work_are_explained(store, tmp_path):
    problem = write_problem(tmp_path / "p")
    with pytest.raises(BadInput, match=r"no function average\(results\).*geomean"):
        run(store, problem, evaluation={"aggregate": "average"})
    with pytest.raises(EvoAllocError, match="takes none below 0"):
        run(store, problem, evaluation={"aggregate": "geomean"})
    with pytest.raises(BadInput, match="runs no function f1"):
        AskTell(3, settings={"evaluation.aggregate": "f1"})


def test_a_race_begins_with_the_quick_instances_and_a_hiccup_changes_nothing():
    def timed(name, seconds):
        fields = {"generation": 0, "split": "search", "repeat": 0, "status": "ok", "score": 1}
        return [
            InstanceResult(candidate_id=name, instance=n, seconds=s, **fields) for n, s in enumerate(seconds)
        ]

    plan, uneven = Plan(12), [2.0, 0.1] * 6
    assert Durations().after(plan, timed("a", uneven)).after(plan, timed("b", [0.1] * 12)).relative == ()
    plan = replace(plan, seconds=Durations().after(plan, timed("a", uneven) + timed("b", uneven)).relative)
    best = case(0, units=tuple(range(12)), unit_scores=tuple(map(float, range(12))))
    assert {unit % 2 for unit in InstanceRace(plan, best, [], Edits([], 12), 0, 1).order[:3]} == {1}


def test_a_function_gets_whole_results_and_its_own_is_the_score_whatever_its_size(store, tmp_path):
    evaluator = """\
    import runpy
    instances = lambda: range(3)
    evaluate_instance = lambda path, n: [1] * 2500 + [runpy.run_path(path)["f"](0)] * 2500
    def total(results):
        share = sum(map(sum, results)) / 15000
        bulk = {f"class {n}": "x" * 100 for n in range(200)}
        return {"score": -1e18 if share == 1 else share, "feedback": "Well done.", "per_class": bulk}
    """
    problem = write_problem(tmp_path / "p", evaluator=evaluator)
    run(
        store, problem, allocator="full", evaluation={"aggregate": "total"}, **listed("return 0", "return -4")
    )
    found = rows(store, "select score, feedback from cases order by slot")
    assert [tuple(row.values()) for row in found] == [(0.5, "Well done."), (-1.5, "Well done.")]
