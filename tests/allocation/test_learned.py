"""`learned` on simulated candidates, whose truth is known."""

import random
from statistics import fmean

import pytest

from evoalloc_core.allocation.allocator import Verdict
from evoalloc_core.allocation.allocators.learned import Learned
from evoalloc_core.allocation.racing.estimator import EVERY
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.records.tables import Counterfactual, Experience
from evoalloc_core.settings.run import Settings
from tests.support.allocating import Simulation
from tests.support.situations import STOP, brief, case, only, play, situation


def search(size, count, step, *, sign=1, scale=1.0, **allocator):
    """Each candidate is the best plus `step(operator, rng)`, plus noise on each instance."""
    rng = random.Random(0)
    settings = Settings(seed=0, max_candidates=count, allocator=allocator)
    simulation = Simulation(settings, Plan(size, sign=sign), Learned)
    best, played, rows = [rng.random() for _ in range(size)], [], []

    def decide(candidate, scores):
        return simulation.generation([candidate], [[sign * scale * score for score in scores]])

    decide(brief(candidate_id="c0", parent_id=None), best)
    for number in range(1, count + 1):
        operator = rng.choice(["tune", "wreck"])
        shift = step(operator, rng)
        scores = [score + shift + rng.gauss(0, 0.1) * (size > 1) for score in best]
        parent_id = simulation.known.best_id
        (found,), own = decide(
            brief(candidate_id=f"c{number}", parent_id=parent_id, operator=operator), scores
        )
        played.append((found, fmean(scores) > fmean(best)))
        rows += own
        best = scores if found.outcome == "new_best" else best
    return played, rows


def usual(operator, rng):
    return rng.gauss(-0.05, 0.08) if operator == "tune" else -abs(rng.gauss(0.3, 0.1))


def test_it_finds_most_new_bests_for_a_fraction_of_the_work():
    played, _ = search(40, 150, usual)
    assert fmean(found.work for found, _ in played) < 0.35
    assert fmean(found.outcome == "new_best" for found, better in played if better) > 0.75


def test_its_denials_hide_about_as_many_new_bests_as_it_expects():
    denied = [
        (found.chance, better) for found, better in search(20, 400, usual)[0] if found.path[-1] == "STOP"
    ]
    assert sum(better for _, better in denied) == pytest.approx(sum(chance for chance, _ in denied), abs=7)


def test_neither_the_scale_nor_the_direction_of_scores_matters():
    paths = [
        [found.path for found, _ in search(20, 40, usual, **how)[0]]
        for how in ({"scale": 8}, {"sign": -1, "scale": 2.0**40})
    ]
    assert paths[0] == paths[1]


def test_with_one_score_it_learns_which_edits_to_discard_and_says_so():
    played, rows = search(1, 400, usual, risk=0.3)
    late = [found for found, _ in played[100:250]]
    share = {kind: fmean(bool(c.cause) for c in late if c.operator == kind) for kind in ("tune", "wreck")}
    assert share["tune"] > 2 * share["wreck"]
    said = {(row.applies_when, row.tendency) for row in only(Experience, rows)}
    assert ("the operator is wreck", "A new best is less likely than usual.") in said


def denied(number, chance, outcome=None):
    steps = [{"outlook": -2, "traits": []}, {"chance": chance, "yield": chance * 4}]
    cause = {"cause": "explore"} if outcome else {}
    return case(number, outcome, path=STOP, chance=chance, probability=0.1, notes={"steps": steps}, **cause)


def exploring(cases):
    allocator = Learned(situation(cases=cases, exploration_rate=0.1))
    return [allocator.exploration_probability(Verdict("STOP", "", chance=c)) for c in (0, 0.01, 0.09)]


def test_exploration_follows_doubt_above_a_floor_until_the_estimate_misleads():
    cases = [denied(n, 0.01) for n in range(1, 30)]
    assert exploring(cases) == pytest.approx([0.04, 0.1, 0.3])
    assert exploring([*cases, denied(30, 0.01, "new_best"), denied(31, 0.01, "new_best")]) == [0.1] * 3


def test_an_explored_new_best_raises_the_estimate():
    cases = [denied(n, 0.02) for n in range(1, 30)]
    before, after = (
        Learned(situation(cases=c)).racing.estimator for c in (cases, [*cases, denied(30, 0.02, "new_best")])
    )
    assert after.effects[EVERY] > before.effects[EVERY]


def test_one_likely_winner_that_lost_does_not_sink_the_estimate():
    cases = [*(denied(n, 0.1) for n in range(1, 9)), denied(9, 0.9, "no_gain")]
    assert -0.2 < Learned(situation(cases=cases)).racing.estimator.effects[EVERY] < 0


def test_every_draw_is_logged_with_its_probability():
    (draw,) = only(Counterfactual, play(Learned(situation(exploration_rate=1)), 0.0)[1])
    assert (draw.probability, draw.explored) == (1, True)
