"""Constraints and the front, without a run."""

import random
from dataclasses import replace

import pytest

from evoalloc_core.allocation.front import Front
from evoalloc_core.base.errors import BadInput
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.runner import UnitResult
from evoalloc_core.evaluation.trial import Trial
from evoalloc_core.records.tables import Case
from evoalloc_core.settings.layers import Layer, resolve
from evoalloc_core.settings.objectives import Constraint

TWO = Plan(further={"seconds": -1})


def settings_of(*assignments):
    return resolve([], [*map(Layer.from_assignment, assignments)])


def evidence(constraints, *metrics, size=None, **plan):
    plan = Plan(size or len(metrics), constraints=tuple(map(Constraint.parse, constraints)), **plan)
    results = {unit: UnitResult("ok", 0.5, metrics=each) for unit, each in enumerate(metrics)}
    return Trial("c", 1, plan, results=results).evidence()


def case(name, score, seconds):
    return Case(
        candidate_id=name, generation=1, slot=0, parent_id=None, score=score, metrics={"seconds": seconds}
    )


def ids(front):
    return [member.candidate_id for member in front.members]


def test_the_first_objective_is_the_score_however_its_direction_is_spelled():
    settings = settings_of("evaluation.objectives={Loss: MIN, top-1: Maximise}")
    assert (settings.evaluation.objective, settings.direction) == ("Loss", "minimize")
    assert settings.evaluation.objectives == {"Loss": "minimize", "top-1": "maximize"}


def test_objectives_replace_the_direction_of_the_problems_own_settings():
    own = Layer("evoalloc.yaml", {"direction": "maximize", "evaluation": {"objective": "served"}})
    settings = resolve([own], [Layer.from_assignment("evaluation.objectives={wasted: min, served: max}")])
    assert (settings.evaluation.objective, settings.direction) == ("wasted", "minimize")


@pytest.mark.parametrize(
    ("assignments", "said"),
    [
        (["evaluation.objectives=[a, b]"], "a direction for each metric"),
        (["evaluation.objectives={a: max, b}"], "give `b` a direction"),
        (["direction=minimize", "evaluation.objectives={a: max, b: min}"], "says otherwise"),
        (["evaluation.objectives={a: max, b: min}", "evaluation.objective=b"], "says otherwise"),
        ([f"evaluation.objectives={dict.fromkeys('abcdefg', 'max')}"], "at most 6"),
        *(
            ([f"evaluation.constraints={text}"], "such as `memory_mb <= 512`")
            for text in (
                "memory_mb",
                "memory_mb <= 512MB",
                "0 < x < 1",
                "x <= nan",
                "x < 1 and y < 2",
                "x =< 1",
            )
        ),
    ],
)
def test_settings_that_cannot_be_meant_name_the_way_out(assignments, said):
    with pytest.raises(BadInput, match=said):
        settings_of(*assignments)


@pytest.mark.parametrize(
    ("constraint", "values", "violation"),
    [
        ("x <= 512", [512, 100], None),
        ("x≤512", [640, 100], 0.25),
        ("mean(x) <= 512", [640, 100], None),
        ("Mean( x ) >= 1e3", [640, 360], 0.5),
        ("x < 1", [1], 1e-12),
        ("x <= 0.3", [0.1 + 0.2], None),
        ("x = true", [True, False], 1),
        ("x != 0", [2, -2], None),
        ("x > -1", [-1e308], 1e12),
        ("score >= 1", [0, 0], 0.5),
    ],
)
def test_a_constraint_holds_on_each_instance_or_on_their_mean(constraint, values, violation):
    found = evidence([constraint], *({"x": value} for value in values))
    assert found.violation == violation
    assert (found.score, found.status) == ((0.5, "ok") if violation is None else (None, "invalid"))
    assert (f"`{constraint}`" in found.feedback) == found.failed


def test_only_a_bound_on_each_instance_ends_a_partial_evaluation():
    assert evidence(["x < 1"], {"x": 2}, size=4).failed
    assert not evidence(["mean(x) < 1", "score > 1"], {"x": 2}, size=4).failed


def test_a_reopened_denial_keeps_its_share_of_true_results():
    plan = Plan(4, constraints=(Constraint.parse("mean(correct) >= 0.75"),))
    for begun, kept in (([False, False, True], False), ([True, True, False], True)):
        seen = evidence(["mean(correct) >= 0.75"], *({"correct": each} for each in begun), size=4)
        denied = replace(case("c", None, 0), units=seen.units, unit_scores=seen.scores, metrics=seen.metrics)
        trial = Trial("c", 2, plan).continuing(denied)
        whole = trial.after(trial.request("strategy"), [UnitResult("ok", 0.5, metrics={"correct": True})])
        assert whole.evidence().failed != kept


def test_a_penalty_may_be_a_huge_integer():
    assert evidence([], {"x": 10**30}, {"x": 1}, further={"x": 1}).further == {"x": [1e30, 1.0]}
    assert "must be a finite number" in evidence([], {"x": 10**400}, {"x": 1}, further={"x": 1}).feedback


def test_of_stages_only_the_last_is_held_to_a_constraint():
    assert not evidence(["x < 1"], {"x": 2}, {"x": 0}, stage_work=(1, 1)).failed
    assert evidence(["x < 1"], {"x": 0}, {"x": 2}, stage_work=(1, 1)).failed


@pytest.mark.parametrize(
    ("metrics", "said"),
    [
        ({"y": 1}, "has no `x`. Its numeric keys: score, y."),
        ({"x": None}, "not finite"),
        ({"x": "3"}, "is '3'"),
    ],
)
def test_a_metric_that_is_no_number_never_passes(metrics, said):
    for found in (evidence(["x < 9"], metrics), evidence([], metrics, further={"x": 1})):
        assert (found.status, found.violation) == ("invalid", None)
        assert said in found.feedback


def test_the_front_is_what_nothing_dominates():
    rng = random.Random(0)
    for sign in (1, -1):
        points = [(rng.randrange(-9, 9), rng.randrange(-9, 9), rng.randrange(9)) for _ in range(80)]
        cases = [
            replace(case(str(n), sign * a, -b), metrics={"seconds": -b, "size": c})
            for n, (a, b, c) in enumerate(points)
        ]
        front = Front(Plan(sign=sign, further={"seconds": -1, "size": 1})).including(cases)
        matched = {p: {q for q in points if all(map(int.__ge__, q, p))} for p in points}
        expected = sorted((p for p in matched if matched[p] == {p}), reverse=True)
        assert ids(front) == [str(points.index(p)) for p in expected]


def test_a_lead_within_the_noise_is_a_tie():
    front = Front(TWO, tolerances=(0.1,)).including(
        [case("a", 5, 100), case("lucky", 4, 95), case("b", 3, 80)]
    )
    assert ids(front) == ["a", "b"]
    assert ids(front.including([case("better", 6, 105)])) == ["better", "b"]


def test_joining_the_front_is_a_new_best_even_beside_a_penalty():
    front = Front(TWO).including([case("a", 5, 100), case("penalty", -1.7e308, 0)])
    assert front.judged(replace(case("b", 4, 50), outcome="no_gain")).outcome == "new_best"
    assert front.judged(replace(case("c", 4, 100), outcome="no_gain")).outcome == "no_gain"


def test_a_member_with_near_neighbours_has_less_room():
    front = Front(TWO).including(case(str(x), x, x) for x in (0, 1, 2, 3, 10))
    first, beside_the_gap, *crowded, last = front.crowding()
    assert first == last == beside_the_gap > 3 * max(crowded)
