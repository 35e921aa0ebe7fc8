"""Each baseline's own rule."""

import random
from dataclasses import replace

import pytest
from scipy.stats import ttest_1samp

from evoalloc_core.allocation.allocators import ALLOCATORS
from evoalloc_core.allocation.allocators.cascade import Cascade
from evoalloc_core.allocation.allocators.halving import Halving
from evoalloc_core.allocation.allocators.lineage_ucb import LineageUcb
from evoalloc_core.allocation.allocators.one_step import OneStep
from evoalloc_core.allocation.allocators.race import PairedTest
from evoalloc_core.allocation.allocators.random import Random
from evoalloc_core.allocation.allocators.rpm import Rpm
from evoalloc_core.allocation.memory import Memory
from evoalloc_core.budget.meter import LimitReached
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.records.tables import Decision
from tests.support.scripted import section
from tests.support.situations import DISCARD, FULL, Answers, brief, case, only, play, situation

STAGES = Plan(3, stage_work=(1, 3, 6))
SIBLINGS = [case(1), case(2), case(3, "beat_parent")]


def test_random_evaluates_everything_in_warm_up_and_then_half():
    def evaluated(memory):
        return sum(bool(play(Random(situation(memory)), candidate=brief(n))[0].cause) for n in range(200))

    assert evaluated(Memory()) == 200
    assert 80 < evaluated(Memory(outcomes=2, new_bests=1)) < 120


def test_one_step_is_shown_no_strategy_and_explores():
    ask = Answers({"action": "DISCARD"})
    found, *_ = play(OneStep(situation(Memory(outcomes=2, new_bests=1), ask=ask, exploration_rate=1)))
    assert (found.path, found.cause) == (DISCARD, "explore")
    assert ask.requests[0].user.startswith("# Recent cases")


@pytest.mark.parametrize(
    ("relatives", "path"),
    [
        ([], FULL),
        ([case(1)], FULL),
        ([case(1), case(2, "invalid")], DISCARD),
        (SIBLINGS, FULL),
        ([case(1), case(2, None)], FULL),
        ([*SIBLINGS, *(case(n, parent_id="c1") for n in (4, 5))], FULL),
        ([*SIBLINGS, *(case(n, parent_id="c1") for n in (4, 5, 6))], DISCARD),
    ],
)
def test_lineage_ucb_weighs_relatives_by_distance(relatives, path):
    assert play(LineageUcb(situation(cases=relatives)))[0].path == path


@pytest.mark.parametrize(("score", "runs"), [(1.0, 100), (0.99, 27)])
def test_the_cascade_passes_what_is_level_with_the_best(score, runs):
    assert len(play(Cascade(situation(plan=Plan(100))), score)[2]) == runs


@pytest.mark.parametrize(
    ("sign", "thresholds", "scores", "stages"),
    [
        (1, (0.5, 0.75), [0.4, 9, 9], 1),
        (1, (0.5, 0.75), [0.5, 0.7, 9], 2),
        (1, (0.5, 0.75), [0.5, 0.75, 0], 3),
        (1, (0.5,), [0.5, 0.9, 9], 2),
        (1, (), [0.9, 9, 9], 1),
        (-1, (5, 3), [4, 4, 0], 2),
    ],
)
def test_the_cascade_keeps_to_the_problems_thresholds(sign, thresholds, scores, stages):
    seen = replace(situation(plan=replace(STAGES, sign=sign)), thresholds=thresholds)
    assert len(play(Cascade(seen), scores)[2]) == stages


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("plan", "first", "second"), [(Plan(216), 8, 24), (STAGES, 1, 2)])
def test_halving_promotes_the_top_third_of_each_rung(plan, first, second, sign):
    plan, cases, runs = replace(plan, sign=sign), [], []
    for number, lead in enumerate([-5, -4, -3, -2, -1, -1.5, 1], 1):
        found, _, ran = play(Halving(situation(cases=cases, plan=plan)), 1.0 + sign * lead)
        cases.append(replace(found, candidate_id=f"c{number}", generation=number))
        runs.append(len(ran))
    # The seed leads every rung. The sixth to reach one makes room for a second.
    assert runs == [first] * 4 + [second, first, plan.size]


@pytest.mark.parametrize("sign", [1, -1])
def test_the_race_stops_at_the_first_step_where_a_t_test_rejects(sign):
    rng, stops = random.Random(0), set()
    for slot in range(12):
        leads = [rng.gauss(-0.3, 1) for _ in range(20)]
        scores = [1 + sign * lead for lead in leads]
        found, _, ran = play(PairedTest(situation(plan=Plan(20, sign=sign))), scores, brief(slot))
        steps = [n for n in (*range(2, 11), 12, 14, 16, 18) if n <= len(ran)]
        rejected = [
            n for n in steps if ttest_1samp([leads[u] for u in ran[:n]], 0, alternative="less")[1] < 0.05
        ]
        assert rejected == ([len(ran)] if found.path[-1] == "STOP" else [])
        stops.add(len(ran))
    assert 20 in stops and len(stops) > 3


@pytest.mark.parametrize(("loss", "first_is_enough"), [(5, True), (0.01, False)])
def test_the_race_judges_a_first_loss_by_the_spread_of_the_best(loss, first_is_enough):
    seen, best = situation(), [float(unit % 2) for unit in range(12)]
    seen = replace(seen, best=replace(seen.best, unit_scores=tuple(best)))
    ran = play(PairedTest(seen), [score - loss for score in best])[2]
    assert len(ran) == 1 if first_is_enough else len(ran) > 2


@pytest.mark.parametrize("rest", [1.0, 1 - 1e-15])
def test_the_race_takes_ties_for_no_evidence_and_in_growing_steps(rest):
    found, *_ = play(PairedTest(situation(plan=Plan(216))), [rest] * 215 + [2.0])
    assert found.outcome == "new_best" and len(found.path) < 40


def test_each_candidate_races_in_its_own_order():
    assert len({tuple(play(PairedTest(situation()), 2.0, brief(slot))[2]) for slot in range(5)}) == 5


@pytest.mark.parametrize("plan", [Plan(), STAGES])
def test_the_race_evaluates_in_full_where_there_is_no_sample(plan):
    assert play(PairedTest(situation(plan=plan)), 0.0)[0].path == FULL


def knockout(ask, count=15):
    briefs = [brief(n, candidate_id=f"p{n}", description=str(n)) for n in range(count)]
    seen = situation(cases=[case(n) for n in range(1, 30)], ask=ask)
    referee = Rpm(replace(seen, codes={"c0": "the parent's text"})).facing(briefs)
    played = [play(referee, candidate=each) for each in briefs]
    return [found.slot for found, *_ in played if found.work], [
        only(Decision, rows)[0] for _, rows, _ in played
    ]


def test_rpm_evaluates_only_the_winner_whichever_side_it_is_shown_on():
    prompts, sides = [], set()

    def judge(request):
        a, b = (int(section(request.user, f"Edit {side}")[0]["description"]) for side in "AB")
        prompts.append(request.user)
        sides.add(a > b)
        return Answers({"winner": "A" if a > b else "B"})(request)

    assert knockout(judge)[0] == [14]
    assert (len(prompts), sides) == (14, {True, False})
    assert len(section(prompts[0], "Evaluated programs")) == 9
    assert section(prompts[0], "The parent")[0]["program"] == "the parent's text"


@pytest.mark.parametrize(("reply", "fallbacks"), [("Both.", 14), (LimitReached("max_cost"), 0)])
def test_rpm_draws_lots_where_it_gets_no_answer(reply, fallbacks):
    winners, decisions = knockout(Answers(reply))
    assert (len(winners), sum(decision.fallback for decision in decisions)) == (1, fallbacks)
    assert knockout(Answers(reply))[0] == winners


@pytest.mark.parametrize("count", [0, 1])
def test_rpm_asks_nothing_with_no_pair_to_compare(count):
    assert len(knockout(None, count)[0]) == count


def test_of_the_baselines_only_one_step_explores():
    assert all(ALLOCATORS[name].explores for name in ("evoalloc", "learned", "one-step"))
    others = ("full", "random", "lineage-ucb", "rpm", "cascade", "halving", "race")
    assert not any(ALLOCATORS[name].explores for name in others)
