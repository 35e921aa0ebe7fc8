"""`learned`'s races, in the kinds of run that mislead a plain estimate."""

import random
import sys
from dataclasses import replace
from statistics import fmean

import pytest

from evoalloc_core.allocation.allocators.learned import Learned
from evoalloc_core.allocation.racing.losses import Losses
from evoalloc_core.budget.pacing import Pace
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.records.tables import RECONSIDER
from evoalloc_core.settings.run import Settings
from tests.support.allocating import Simulation
from tests.support.learning_curves import Recipe, curve_plan
from tests.support.situations import brief, case


def curve(**recipe):
    """Of 24 steps, and then its score."""
    points = Recipe(**recipe).curve(24).tolist()
    return [*points, points[-1]]


class Races:
    """Generations of children of the best, with no exploration unless it is asked for."""

    def __init__(self, seed_scores, *, free=False, seed=0, plan=None, **allocator):
        settings = Settings(seed=seed, allocator={"exploration_rate": 0} | allocator)
        self.simulation = Simulation(settings, plan or Plan(len(seed_scores)), Learned)
        self.simulation.driver = replace(self.simulation.driver, free_proposals=free)
        self.simulation.generation([brief(candidate_id="c0", parent_id=None)], [seed_scores])
        self.scores, self.rows = {"c0": seed_scores}, []

    @property
    def best(self):
        return self.scores[self.simulation.known.best_id]

    def plus(self, changes):
        """The best's scores, with these changes by instance."""
        return [score + changes.get(n, 0) for n, score in enumerate(self.best)]

    def run(self, *children, **fields):
        names = [f"c{len(self.scores) + slot}" for slot in range(len(children))]
        parent = self.simulation.known.best_id
        briefs = [
            brief(slot, candidate_id=name, parent_id=parent, **fields) for slot, name in enumerate(names)
        ]
        self.scores |= zip(names, children, strict=True)
        cases, rows = self.simulation.generation(briefs, children)
        self.rows += rows
        return cases

    def lose(self, count, rng):
        """Generations of four clear losers."""
        size = len(self.best)
        children = (
            [self.plus({n: rng.gauss(-1, 0.5) for n in range(size)}) for _ in range(4)] for _ in range(count)
        )
        return [case for generation in children for case in self.run(*generation)]

    @property
    def allocator(self):
        driver, known = self.simulation.driver, self.simulation.known
        return Learned(driver.situation(known.generation + 1, known, None))


def spread(size):
    rng = random.Random(size)
    return [rng.uniform(2, 6) for _ in range(size)]


def test_against_the_clock_a_likely_winner_takes_fewer_steps(monkeypatch):
    def steps(against_the_clock):
        monkeypatch.setattr(Pace, "against_the_clock", against_the_clock)
        races, rng = Races(spread(48)), random.Random(0)
        (winner,) = races.run(races.plus({n: rng.gauss(1, 0.2) for n in range(48)}))
        assert winner.outcome == "new_best"
        return len(winner.path)

    assert steps(True) < steps(False)


def test_sparse_fixes_are_found_among_edits_that_change_nothing():
    rng, fixes, work = random.Random(0), [], []
    rows = rng.sample(range(100), 100)
    races = Races([float(row in rows[:24]) for row in range(100)])
    for start in range(24, 84, 4):
        *idle, fix = races.run(*[races.best] * 5, races.plus(dict.fromkeys(rows[start : start + 4], 1)))
        fixes.append(fix.outcome == "new_best")
        work += [case.work for case in idle]
    assert fmean(fixes) >= 0.85
    assert fmean(work) < 0.5


def test_small_gains_with_many_ties_are_found_after_a_large_jump():
    rng, races = random.Random(0), Races(spread(48))
    races.run(races.plus({n: rng.uniform(1, 2) for n in range(48)}))
    for _ in range(6):
        races.lose(1, rng)
        (small,) = races.run(races.plus({n: rng.uniform(0, 0.01) for n in rng.sample(range(48), 17)}))
        assert small.outcome == "new_best"


def test_a_candidate_is_stopped_by_an_earlier_sibling_and_never_by_a_later_one():
    def outcomes(*gains):
        races, rng = Races(spread(40)), random.Random(0)
        children = [races.plus({n: rng.gauss(gain, 0.1) for n in range(40)}) for gain in gains]
        return [(case.outcome, case.work < 0.4) for case in races.run(*children)]

    assert outcomes(1, 0.2) == [("new_best", False), (None, True)]
    assert outcomes(0.2, 1) == [("new_best", False), ("new_best", False)]


def test_a_run_that_has_shown_outliers_gives_a_loser_longer():
    def work(tail):
        races, rng = Races(spread(60), evolve=False), random.Random(0)
        for _ in range(10):
            races.run(*(races.plus({n: -0.3 - 0.1 * tail(rng) for n in range(60)}) for _ in range(4)))
        return races.run(races.plus({n: random.Random(n).gauss(-0.1, 0.1) for n in range(60)}))[0].work

    assert work(lambda rng: rng.paretovariate(1)) > 1.5 * work(lambda rng: rng.gauss(0, 1))


def test_a_leap_is_looked_for_on_the_few_instances_where_the_best_leaves_room():
    def found(seed):
        rng = random.Random(seed)
        races = Races([0.1 if n == seed % 10 else rng.uniform(0.8, 0.9) for n in range(10)], seed=seed)
        for _ in range(10):
            races.run(*(races.plus({n: -rng.uniform(0, 0.06) for n in range(10)}) for _ in range(4)))
        losses = {n: -rng.uniform(0, 0.06) for n in range(10)}
        return races.run(races.plus(losses | {seed % 10: 0.7}))[0].outcome == "new_best"

    assert sum(map(found, range(10))) >= 8


def test_an_operator_whose_edits_only_tie_does_not_raise_its_own_chances():
    races, rng, chances = Races(spread(48), free=True), random.Random(0), []
    races.run(races.plus(dict.fromkeys(range(48), 0.1)))
    for _ in range(10):
        races.lose(1, rng)
        chances += [case.chance for case in races.run(*[races.best] * 4, operator="rename")]
    assert max(chances[-8:]) <= chances[0]


def test_at_no_risk_only_a_certain_loser_is_stopped():
    assert {case.work for case in Races(spread(20), risk=0).lose(2, random.Random(0))} == {1}
    races = Races([1.0] * 15 + [0.0] * 5, risk=0)
    idle, needle = races.run(races.best, races.plus({19: 1}))
    assert (idle.denied, idle.chance, needle.outcome) == (True, 0, "new_best")
    assert idle.work < 1
    assert set(idle.units) >= set(range(15, 20))


def test_less_risk_costs_more_work():
    def work(risk):
        races, rng = Races(spread(40), risk=risk), random.Random(0)
        children = (
            [races.plus({n: rng.gauss(-0.4, 1) for n in range(40)}) for _ in range(4)] for _ in range(10)
        )
        return sum(case.work for generation in children for case in races.run(*generation))

    assert work(0.02) > work(0.1) > work(0.3)


def test_the_bar_falls_as_denials_mount_with_no_new_best_unless_it_is_frozen():
    def bar(**settings):
        races, rng = Races(spread(10), **settings), random.Random(0)
        for _ in range(20):
            races.run(*(races.plus({n: -abs(rng.gauss(0, 1)) for n in range(10)}) for _ in range(8)))
        return races.simulation.known.memory.strategy.parameters["bar"]

    assert bar() < 0.6 < bar(evolve=False) == 1


def test_an_explored_new_best_loosens_the_denials_at_once_and_is_told():
    races = Races(spread(30), exploration_rate=1, hide_explored=False)
    races.lose(1, random.Random(0))
    before, last = races.simulation.known.memory.strategy, races.allocator.racing.estimator.race.order[-1]
    assert races.allocator.warning() is None
    (hidden,) = races.run(races.plus({n: -1 - n / 100 for n in range(30)} | {last: 60}))
    after = races.simulation.known.memory.strategy
    assert (hidden.cause, hidden.outcome) == ("explore", "new_best")
    assert after.parameters["bar"] < before.parameters["bar"] / 3
    assert "Exploration found 1" in after.rationale
    assert "allocator.risk allows 10%" in races.allocator.warning()


def test_denials_never_lose_more_than_all_the_new_bests():
    explored = case(1, "new_best", cause="explore", chance=0.01, best_score=0.4)
    assert Losses([explored], found=0.4).share == 1


def test_each_repeat_of_a_denied_fix_gets_further_until_it_is_found():
    races = Races([1.0] * 20 + [0.0] * 80)
    for _ in range(6):
        races.run(*[races.best] * 8)
    seen = set(races.allocator.racing.estimator.race.order[:70])
    fix = races.plus({max(set(range(20, 100)) - seen): 1})
    tries = races.run(fix)
    while tries[-1].denied and len(tries) < 6:
        tries += races.run(fix, reopens=tries[-1].candidate_id)
    assert tries[0].denied
    assert tries[-1].outcome == "new_best"
    assert sum(case.work for case in tries) == pytest.approx(1)


@pytest.mark.parametrize(
    ("free", "operator", "again"), [(True, "grow", False), (True, RECONSIDER, True), (False, "grow", True)]
)
def test_a_dead_curve_is_not_taken_again_because_a_random_mutator_repeats_it(free, operator, again):
    races, dead = Races(curve(), free=free, plan=curve_plan(24)), [0.1] * 25
    (first,) = races.run(dead)
    (second,) = races.run(dead, reopens=first.candidate_id, operator=operator)
    assert first.denied and second.denied
    assert (second.work > first.work) if again else (second.work == 0)


def test_with_free_proposals_a_slow_start_counts_for_less_once_new_bests_stop_coming():
    def chance_after(losers):
        races = Races(curve(time=0.2), free=True, plan=curve_plan(24))
        races.run(curve(level=0.75))
        for _ in range(losers):
            races.run(curve(level=0.75, time=0.12, diverges=0.9))
        return races.run(curve(level=0.8, time=0.2))[0].chance

    assert chance_after(8) > 2 * chance_after(0)


def test_leftover_budget_goes_to_close_calls_and_not_to_clear_losers():
    races, rng = Races(spread(40)), random.Random(0)
    children = [races.plus({n: rng.gauss(-0.5, 1) for n in range(40)}) for _ in range(8)]
    close = {case.candidate_id for case in races.run(*children)}
    races.run(races.plus(dict.fromkeys(range(40), -3)), races.best)
    chosen = races.allocator.reconsider()
    assert close.intersection(chosen)
    races.run(races.plus(dict.fromkeys(range(40), 5)))
    assert races.allocator.reconsider() == []


@pytest.mark.parametrize(
    ("settings", "found"), [({"free": True}, False), ({"free": True, "risk": 0.1}, True), ({}, True)]
)
def test_a_tiny_gain_is_passed_over_only_if_proposals_are_free_and_no_risk_is_given(settings, found):
    races, rng = Races(spread(40), **settings), random.Random(0)
    for size, wanted in ((1, True), (1e-4, found)):
        (case,) = races.run(races.plus({n: size * rng.uniform(0, 1) for n in range(40)}))
        assert (case.outcome == "new_best") == wanted


@pytest.mark.parametrize("size", [2, 30, 1000])
@pytest.mark.parametrize("unit", [1e-300, 1e-10, 1, 1e300])
def test_any_scale_and_any_number_of_instances_give_a_winner_and_stop_a_penalty(size, unit):
    races = Races([unit * score for score in spread(size)])
    (wreck,) = races.run([-sys.float_info.max] * size)
    (winner,) = races.run([score * (1.1 + n % 3 / 100) for n, score in enumerate(races.best)])
    assert winner.outcome == "new_best"
    assert wreck.denied or size == 2


def test_with_free_proposals_a_mended_penalty_does_not_make_later_gains_look_small():
    races, rng = Races([-1e9, *spread(29)], free=True), random.Random(0)
    races.run(races.plus({0: 1e9}))
    found = []
    for _ in range(6):
        found += races.run(races.plus({n: rng.gauss(0.15, 0.05) for n in range(30)}))
    assert [case.outcome for case in found[2:]] == ["new_best"] * 4


def test_a_best_that_scores_1_everywhere_is_not_taken_for_perfect():
    races = Races([1.0] * 10, risk=0)
    races.run([0.0] + [1.0] * 9)
    assert races.run(races.plus({4: 0.5}))[0].outcome == "new_best"
