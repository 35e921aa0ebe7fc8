"""The price of a proposal, the pace of each limit, and what they do to `learned`."""

import random
from dataclasses import replace

import pytest

from evoalloc_core.allocation.allocators.learned import Learned
from evoalloc_core.budget.ledger import Ledger
from evoalloc_core.budget.meter import LimitReached, Meter
from evoalloc_core.budget.pacing import Pace
from evoalloc_core.budget.prices import Prices
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.trial import Evidence
from evoalloc_core.proposal.policy.returns import Returns, Yield
from evoalloc_core.settings.layers import Layer, resolve
from tests.support.allocating import Simulation
from tests.support.situations import DISCARD, brief, case, situation, strategy, warm

SPENT = Ledger(
    candidates=100,
    usable=100,
    work=40,
    saved_work=60,
    evaluation_seconds=4000,
    proposal_seconds=2000,
    seconds=1000,
    tokens=110_000,
    cost=1.1,
    allocator_tokens=10_000,
    allocator_cost=0.1,
    allocator_seconds=300,
)
"""A proposal takes 20 s, 1,000 tokens and a cent. A unit of work takes 100 s."""
SOLVED = SPENT.plus(tokens=400_000, solver_tokens=400_000, cost=0.8, solver_cost=0.8)


def settings(**given):
    return resolve([Layer("the test", {"model": "openai/m", "seed": 1} | given)])


def pace(spent=SPENT, workers=1, **given):
    return Pace(settings(**given), spent, workers)


@pytest.mark.parametrize(
    ("spent", "given", "currency", "proposal", "allocating"),
    [
        (SPENT, {}, "seconds", 0.2, 3),
        (SPENT, {"evaluation.price": 36}, "dollars", 0.01, 0.1),
        (SPENT.plus(unpriced=1), {"evaluation.price": 36}, "seconds", 0.2, 3),
        (SOLVED, {}, "dollars", 0.5, 5),
        (SOLVED.plus(unpriced=1), {}, "tokens", 0.1, 1),
        (SOLVED, {"max_tokens": 600_000}, "tokens", 0.1, 1),
        (SOLVED, {"max_time": 1100, "lag": 0}, "seconds", 0.025, 3),
        (SOLVED, {"max_time": 1100}, "seconds", 0.025 * 8 / 32, 3),  # all that the provider takes overlap
        (SPENT, {"allocator.proposal_work": 2}, None, 2, 20),
    ],
)
def test_the_currency_is_the_best_that_is_known_or_that_of_the_nearest_limit(
    spent, given, currency, proposal, allocating
):
    prices = pace(spent, **given).prices
    assert prices.currency == currency
    assert (prices.proposal, prices.allocating) == pytest.approx((proposal, allocating))


def test_under_a_limit_on_time_more_workers_make_work_cheaper():
    assert pace(workers=8, max_time=1100, lag=0).prices.proposal == pytest.approx(0.2)
    assert pace(workers=8).prices == pace().prices


def test_times_that_are_mostly_noise_do_not_move_the_price():
    quick = [
        replace(SPENT, proposal_seconds=a, evaluation_seconds=b) for a, b in [(1, 2), (150, 3), (2, 150)]
    ]
    assert {pace(spent).prices.proposal for spent in quick} == {1}
    assert pace(quick[0], lag="auto").prices.proposal < 1  # which never repeats exactly


def test_proposals_that_cost_nothing_known_have_no_price():
    free = pace(Ledger(candidates=10, work=4, evaluation_seconds=40))
    assert (free.prices.proposal, free.scarcity, free.in_proposals(Ledger(work=1))) == (None, 1, 0)


@pytest.mark.parametrize(
    ("spent", "given", "limit"),
    [
        (Ledger(), {}, 225),
        (SPENT, {}, 225),
        (SPENT.plus(candidates=100), {}, 450),  # half are screened out, so `full` would make twice as many
        (SOLVED, {}, 475),
        (replace(SPENT, cost=0), {}, 2000),
        (SPENT, {"max_time": 3600, "allocator.proposal_work": 0.1}, 225),
        (replace(SPENT, saved_work=10), {"full_evals": 50}, 112),  # a failure counts as a full evaluation
        (SPENT.plus(cost=0.9, allocator_cost=0.9), {}, 137),
        (SPENT, {"max_cost": 50}, 2000),
        (SPENT, {"max_candidates": 900}, 900),
        (SPENT, {"model": None}, 2000),
        (SPENT, {"mutator": "mine"}, 225),
        (SPENT.plus(tokens=-100_000, cost=-1), {"mutator": "mine"}, 2000),
    ],
)
def test_with_only_a_budget_a_models_proposals_are_limited(spent, given, limit):
    assert pace(spent, budget=100, **given).candidate_limit == pytest.approx(limit, abs=1)


def test_a_run_from_before_that_limit_goes_on_without_it():
    def limit(batch):
        new = settings(budget=100)
        stored = new.model_copy(update={"allocator": new.allocator.model_copy(update={"batch": batch})})
        run = Simulation(stored, Plan(4), Learned)
        return run.driver.pace(replace(run.known, ledger=SPENT)).candidate_limit

    assert [limit(batch) for batch in (True, False, None)] == [225, 225, 2000]


def test_work_is_cheaper_the_more_of_it_would_be_left_over():
    scarcity = [pace(budget=work, max_candidates=200).scarcity for work in (60, 80, 100, 200, None)]
    assert scarcity[:2] == [1, 1]
    assert 1 > scarcity[2] > scarcity[3] == scarcity[4] > 0
    assert pace(max_cost=2).scarcity < pace(max_cost=200, **{"evaluation.price": 100}).scarcity == 1


def test_the_last_generation_is_no_larger_than_the_money_left_pays_for():
    assert [pace(max_cost=1.13).affordable(reserved)["max_cost"] for reserved in (100, 102, 108)] == [3, 1, 1]
    assert pace().affordable(100) == {}


def test_with_priced_workers_it_keeps_enough_to_evaluate_them_and_the_holdout():
    priced = pace(max_cost=5.29, **{"evaluation.price": 3.6})  # $5.10 is spent, and a unit costs $0.10
    assert [replace(priced, closing_work=work).affordable(100)["max_cost"] for work in (0, 1, 9)] == [3, 1, 0]


def test_workers_that_cost_next_to_nothing_finish_what_was_proposed():
    meter = Meter(max_cost=1, hourly=0.1)
    meter.spent = Ledger(cost=1.01, evaluation_seconds=5)
    assert (meter.reached(), meter.reached(spends_tokens=False)) == ("max_cost", None)


def test_a_reopened_denial_gives_back_what_it_had_saved():
    denied = case(1, None, path=DISCARD, work=0.25)
    assert Ledger().after([denied, case(2, work=1.0), case(3, "invalid", work=0.1)]).saved_work == 0.75
    assert Ledger().after([denied, case(2, reopens="c1", work=0.75)]).saved_work == 0


def test_priced_workers_count_toward_the_limit_on_money():
    priced, unpriced = Meter(max_cost=1, hourly=3600), Meter(max_cost=1)
    for meter in (priced, unpriced):
        meter.charge_worker(1.5)
    unpriced.check()
    with pytest.raises(LimitReached, match="max_cost"):
        priced.check(spends_tokens=False)


def test_a_cheap_model_loses_its_lead_if_its_candidates_are_dear_to_evaluate():
    def chance_of_cheap(evaluation):
        cheap = Yield(0.5, 1, Ledger(tokens=100, cost=1), evaluation)
        strong = Yield(0.5, 1, Ledger(tokens=100, cost=5), 1)
        returns = Returns().after([("cheap", cheap), ("strong", strong)] * 20, half_life=64)
        return returns.odds({"cheap": 1, "strong": 1}, random.Random(0), cost_weight=1).chance("cheap")

    assert chance_of_cheap(1) > 0.9 > 0.1 > chance_of_cheap(20)


def test_an_evaluation_that_times_out_costs_its_seconds_and_not_its_share_of_instances():
    timed_out = Ledger(work=0.02, evaluation_seconds=60)
    assert pace().in_proposals(timed_out) == pytest.approx(3)
    assert pace(max_cost=2).in_proposals(timed_out) == 0


def work_per_candidate(price, size=24):
    """Of `learned`, in a run where the first candidates gain, and later ones seldom do."""
    rng, given = random.Random(0), {"model": None, "budget": 1000, "allocator.proposal_work": price}
    run = Simulation(settings(**given), Plan(size), Learned)
    run.generation([brief(candidate_id="c0", parent_id=None)], [[0.0] * size])
    for number in range(5):
        best = run.driver.history.get(run.known.best_id)
        briefs = [brief(s, candidate_id=f"{number}-{s}", parent_id=best.candidate_id) for s in range(8)]
        levels = [rng.gauss(0 if number < 2 else -1, 0.3) for _ in briefs]
        run.generation(briefs, [[s + level + rng.gauss(0, 1) for s in best.unit_scores] for level in levels])
    return run.known.ledger.work / run.known.ledger.candidates


def test_the_dearer_proposals_are_the_more_of_each_is_evaluated():
    cheap, dear, dearest = map(work_per_candidate, (0.04, 10, 1e9))
    assert cheap < 0.8 * dear < dear < dearest
    assert dearest > 0.8


def test_a_long_dry_spell_is_no_reason_to_discard_what_was_paid_for():
    """A fresh proposal would be no likelier to end it."""
    noted = {"chance": 0.01, "work": 1.0, "notes": {"steps": [{"outlook": -3, "traits": []}]}}
    memory = warm(outcomes=300, new_bests=40, strategy=replace(strategy(), parameters={"bar": 2}))
    dry = situation(memory, cases=[case(n, **noted) for n in range(1, 300)], plan=Plan())

    def opening(price):
        return Learned(replace(dry, prices=Prices(price))).decide(brief(), Evidence(), memory.strategy).action

    assert (opening(None), opening(0.04), opening(1)) == ("DISCARD", "FULL_EVAL", "FULL_EVAL")
