import pytest

from evoalloc_core.allocation.episode import Episode
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.runner import UnitResult
from evoalloc_core.records.tables import Counterfactual, Decision, Evaluation
from tests.support.situations import (
    CONTINUE,
    DISCARD,
    FULL,
    STOP,
    Obedient,
    brief,
    case,
    only,
    play,
    situation,
    warm,
)


@pytest.mark.parametrize(
    ("path", "warming", "shadow", "rate", "cause"),
    [
        (FULL, True, FULL, 1, "strategy"),
        (CONTINUE, True, FULL, 1, "strategy"),
        (DISCARD, True, FULL, 1, "warmup"),
        (STOP, False, FULL, 1, "validation"),
        (DISCARD, False, CONTINUE, 1, "validation"),
        (DISCARD, False, STOP, 1, "explore"),
        (STOP, False, None, 1, "explore"),
        (DISCARD, False, DISCARD, 0, None),
    ],
)
def test_the_first_cause_wins_and_the_decision_stands(path, warming, shadow, rate, cause):
    memory = warm(path, shadow, new_bests=0 if warming else 1)
    found, rows, ran = play(Obedient(situation(memory, exploration_rate=rate)))
    assert (found.cause, found.path, found.shadow_path) == (cause, path, shadow or ())
    assert tuple(d.action for d in only(Decision, rows) if not d.shadow) == path
    assert [e.cause for e in only(Evaluation, rows) if e.fidelity == "full"] == ([cause] if cause else [])
    assert ran == (list(range(12)) if cause else [])
    assert len(only(Counterfactual, rows)) == (cause in ("explore", None))


def test_a_full_evaluation_reuses_the_partial_one_and_both_sides_share_them():
    found, rows, ran = play(Obedient(situation(warm(CONTINUE, CONTINUE))), [0.0] * 3 + [4.0] * 9)
    stretches = [(e.fidelity, e.work, e.score) for e in only(Evaluation, rows)]
    assert stretches == [("partial", 0.25, 0), ("full", 0.75, 3)]
    assert (ran, found.work, found.partial_score, found.score) == (list(range(12)), 1, 0, 3)


def test_a_stopped_candidate_has_no_score_however_good_it_looked():
    found, _, ran = play(Obedient(situation(warm(STOP), exploration_rate=0)), 9.0)
    assert (found.score, found.outcome, found.partial_score, ran) == (None, None, 9, [0, 1, 2])


def test_the_challengers_evidence_is_not_the_incumbents():
    found, rows, _ = play(Obedient(situation(warm(DISCARD, STOP), exploration_rate=0)))
    assert (found.partial_score, found.partial_work, found.work) == (None, 0, 0.25)
    assert [e.cause for e in only(Evaluation, rows)] == ["validation"]


def test_three_denials_in_ten_are_explored():
    allocator = Obedient(situation(warm(DISCARD)))
    draws = [only(Counterfactual, play(allocator, 2.0, brief(slot))[1])[0] for slot in range(600)]
    assert 0.25 < sum(draw.explored for draw in draws) / 600 < 0.35
    assert {(d.probability, d.explored, d.score, d.new_best) for d in draws} == {
        (0.3, True, 2.0, True),
        (0.3, False, None, None),
    }


def test_a_crash_is_a_known_outcome_with_nothing_to_explore():
    found, rows, ran = play(Obedient(situation(warm(STOP), exploration_rate=1)), [5.0, None])
    assert (found.outcome, found.score, ran, only(Counterfactual, rows)) == ("invalid", None, [0, 1], [])


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("gain", "outcome"), [(0.1, "new_best"), (0, "beat_parent"), (-0.5, "no_gain"), (None, "invalid")]
)
def test_outcomes(sign, gain, outcome):
    allocator = Obedient(situation(cases=[case(1, score=1 - sign * 0.5)], plan=Plan(12, sign=sign)))
    score = None if gain is None else 1 + sign * gain
    assert play(allocator, score, brief(parent_id="c1"))[0].outcome == outcome


def test_an_evaluation_cut_by_a_limit_is_charged_but_gives_no_score():
    found, rows = Episode(Obedient(situation()), brief()).play(lambda units: [UnitResult("ok", 9.0)] * 6)
    assert (found.score, found.cause, found.work) == (None, None, 0.5)
    assert [e.fidelity for e in only(Evaluation, rows)] == ["partial"]


@pytest.mark.parametrize(("plan", "size"), [(Plan(30, 3), 8), (Plan(2), 1), (Plan(1, 3), 1)])
def test_the_fixed_look_is_one_repeat_of_8_in_30_instances(plan, size):
    assert plan.fixed_look(8 / 30) == tuple(range(size))
