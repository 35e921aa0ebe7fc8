"""The estimate of gain per cost, and the policies that rest on it."""

import random
import sys
from dataclasses import replace

import pytest

from evoalloc_core.budget.ledger import Ledger
from evoalloc_core.programs import bundle
from evoalloc_core.proposal.mutator import Assignment, Program
from evoalloc_core.proposal.mutators.builtin import BuiltInMutator
from evoalloc_core.proposal.policy.bandit import Bandit, edited
from evoalloc_core.proposal.policy.gains import LARGEST_GAIN, rescaled, yield_of
from evoalloc_core.proposal.policy.recovery import FailedCandidate, Recovery
from evoalloc_core.proposal.policy.relay import fill_bank
from evoalloc_core.proposal.policy.returns import Returns, Yield
from evoalloc_core.records.tables import Case
from evoalloc_core.settings.layers import Layer, resolve


def results(option, gain, *, dollars=1.0, tokens=100, weight=1):
    bill = Ledger(tokens=tokens, cost=dollars or 0, unpriced=dollars is None)
    return [(option, Yield(gain, weight, bill))] * 20


def chance_of_a(*batches, weight=1, cost_weight=1):
    returns = Returns()
    for batch in batches:
        returns = returns.after(batch, half_life=16)
    return returns.odds({"a": weight, "b": 1}, random.Random(0), cost_weight=cost_weight).chance("a")


def case(**fields):
    return Case(candidate_id="c", generation=1, slot=0, parent_id="p", **fields)


def test_equal_gains_go_to_the_cheaper_unless_cost_is_ignored():
    batch = results("a", 0.5) + results("b", 0.5, dollars=10)
    assert chance_of_a(batch) > 0.99
    assert 0.2 < chance_of_a(batch, cost_weight=0) < 0.8


def test_tokens_count_if_any_price_is_unknown():
    assert chance_of_a(results("a", 0.5, dollars=1e-6, tokens=900) + results("b", 0.5, dollars=None)) < 0.01


def test_a_free_model_that_never_gains_loses_the_lead():
    assert chance_of_a(results("a", 0, dollars=0) * 20 + results("b", 1)) < 0.5


@pytest.mark.parametrize(("beside", "action"), [(0, "repair"), (3, "drop")])
def test_generations_that_overlap_share_the_room_for_follow_ups(beside, action):
    settings, failure = resolve([Layer("the test", {"model": "m"})]), FailedCandidate("g1-0", 1, 0, "m", 0)
    (decided,) = Recovery().decide(settings, Ledger(candidates=8), [failure], 1, random.Random(0), beside)
    assert decided[1] == action


def test_returns_that_dry_up_are_followed():
    early, late = results("a", 2) + results("b", 0.3), results("a", 0) + results("b", 0.3)
    assert chance_of_a(early, early) > 0.95
    assert chance_of_a(early, early, late, late, late) < 0.05


def test_weight_multiplies_the_odds():
    even, tripled = (chance_of_a(results("a", 1) + results("b", 1), weight=w) for w in (1, 3))
    assert tripled / (1 - tripled) == pytest.approx(3 * even / (1 - even))


def test_a_denied_candidate_is_unknown_and_a_screened_one_is_a_failure():
    bill = Ledger(tokens=5, cost=1)
    assert yield_of(case(probability=0.25), bill, 0) == Yield(0, 0, bill)
    assert yield_of(case(probability=0.25, outcome="no_gain"), bill, 0).weight == 4
    assert yield_of(None, bill, 0) == Yield(0, 1, bill)
    other = results("b", 1)
    assert chance_of_a(results("a", 0, weight=0) + other) > 5 * chance_of_a(results("a", 0) + other)


def test_a_leap_from_a_penalty_is_bounded_and_soon_forgotten():
    leap = case(outcome="new_best", score=sys.float_info.max, best_score=-sys.float_info.max)
    step = case(outcome="new_best", score=1.0, best_score=2.0)
    scale = rescaled(None, [leap, step])
    assert yield_of(leap, Ledger(), scale).gain == pytest.approx(LARGEST_GAIN)
    assert yield_of(step, Ledger(), scale).gain > 0.009


def test_the_first_generation_shares_money_by_weight():
    settings = resolve([Layer("test", {"models": ["a", {"name": "b", "weight": 2}]})])
    assert Bandit().model_odds(settings, {"a": 1, "b": 8}, random.Random(0)).chance("a") == pytest.approx(0.8)
    assert Bandit().model_odds(settings, {"a": 1, "b": None}, random.Random(0)).chance("a") == 1 / 3


def test_the_paper_chooses_only_models():
    spending = resolve([Layer("test", {"preset": "paper"})]).spending
    assert (spending.choose_model, spending.choose_operator, spending.repairs) == (True, False, 0)


def test_the_bank_prefers_a_different_program_to_a_slightly_better_twin():
    codes = {"best": "x = a + b", "twin": "x = a + b", "other": "return f(y)"}
    assert list(fill_bank({"twin": 0.9, "other": 0.7, "best": 1.0}, codes)) == ["best", "other", "twin"]


@pytest.mark.parametrize("block", range(3))
def test_the_built_in_mutator_aims_across_files(block):
    fenced = "# EVOLVE-BLOCK-START\nx = 1.5\n# EVOLVE-BLOCK-END\n"
    code = bundle.join({"a.py": fenced * 2, "b.py": "y = 2.5\n"})
    assignment = Assignment(candidate_id="c", parent=Program("p", code, 0), block=block, rng=random.Random(0))
    for seed in range(5):
        proposal = BuiltInMutator(("a.py", "b.py")).propose(
            replace(assignment, rng=random.Random(seed)), None
        )
        assert edited(code, proposal.code) == [str(block + 1)]
