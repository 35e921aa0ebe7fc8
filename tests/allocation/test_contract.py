"""What every allocator must do."""

import random
import sys

import pytest

from evoalloc_core.allocation.allocators import ALLOCATORS
from evoalloc_core.allocation.allocators.random import Random
from evoalloc_core.allocation.consolidation import learn
from evoalloc_core.allocation.memory import Memory
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.records.tables import Counterfactual
from tests.support.situations import CONTINUE, Answers, brief, case, only, play, situation

pytestmark = pytest.mark.parametrize("kind", ALLOCATORS.values(), ids=ALLOCATORS)
PLANS = [Plan(), Plan(2), Plan(1, 3), Plan(12), Plan(30, 3, sign=-1), Plan(3, stage_work=(1, 3, 6))]
GRANTS = {"FULL_EVAL", "CONTINUE_TO_FULL"}


def model(request):
    """Looks first, and then goes on."""
    return Answers({"action": CONTINUE[request.role == "continuation"]})(request)


def ready(kind, plan=PLANS[3], outcomes=("new_best", "no_gain"), **settings):
    """The allocator with its own first strategy, after these outcomes."""
    memory, cases = Memory(), [case(n, outcome) for n, outcome in enumerate(outcomes, 1)]
    for fresh in ([], cases):
        seen = situation(memory, cases=fresh, plan=plan, ask=model, **settings)
        memory, _ = learn(kind(seen), memory, fresh, seen.history)
    return kind(situation(memory, cases=cases, plan=plan, ask=model, **settings))


def candidates(plan):
    rng = random.Random(0)
    for slot in range(20):
        level = rng.uniform(0, 2)
        yield brief(slot), [None if rng.random() < 0.02 else rng.gauss(level, 0.3) for _ in range(plan.size)]


@pytest.mark.parametrize("plan", PLANS)
def test_an_episode_is_legal_and_costs_what_it_ran(kind, plan):
    allocator = ready(kind, plan)
    for candidate, scores in candidates(plan):
        found, _, ran = play(allocator, scores, candidate)
        *looks, last = found.path
        assert set(looks) <= ({"PARTIAL_EVAL"} if plan.divisible else set())
        assert last in (("CONTINUE_TO_FULL", "STOP") if looks else ("FULL_EVAL", "DISCARD"))
        assert len(ran) == len(set(ran))
        assert found.work == pytest.approx(plan.work(ran))
        assert not plan.staged or ran == list(range(len(ran)))
        assert (found.cause == "strategy") == (last in GRANTS)
        assert found.score is None or len(ran) == plan.size


def test_it_keeps_no_state_and_what_was_not_run_changes_nothing(kind):
    allocator = ready(kind)
    for candidate, scores in candidates(PLANS[3]):
        *_, ran = played = play(allocator, scores, candidate)
        altered = [score if unit in ran else 1e6 for unit, score in enumerate(scores)]
        assert play(ready(kind), altered, candidate) == played


@pytest.mark.parametrize("sign", [1, -1])
def test_a_candidate_that_wins_everywhere_becomes_the_best(kind, sign):
    scores = [1 + sign * (1 + unit / 100) for unit in range(12)]
    allocator = ready(kind, Plan(12, sign=sign))
    outcomes = {play(allocator, scores, brief(slot))[0].outcome for slot in range(8)}
    assert outcomes == ({"new_best", None} if kind is Random else {"new_best"})  # a coin looks at nothing


def test_a_rate_of_zero_explores_nothing(kind):
    allocator = ready(kind, exploration_rate=0)
    for slot in range(20):
        assert not any(row.explored for row in only(Counterfactual, play(allocator, 0.0, brief(slot))[1]))


def test_the_largest_float_is_a_score_like_any_other(kind):
    scores = [-sys.float_info.max / (1 + unit % 2) for unit in range(12)]
    assert play(ready(kind), scores)[0].outcome in (None, "no_gain")
