"""A gain that is only rounding is no gain, by one rule wherever scores are compared."""

import sys
from types import SimpleNamespace

import pytest

from evoalloc.terminal.summary import change
from evoalloc_core.analysis.replay.playback import replay, replay_settings
from evoalloc_core.analysis.replay.trace import Entry, Trace
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.settings.layers import Layer
from tasks.run.state import stored_trace
from tests.support.runs import rows, run, write_problem

PAIRS = [
    (7.25, 7.25 + 1e-10, False),
    (7.25, 7.25 + 1e-8, True),
    (-3e-10, -2e-10, True),
    (-3e-20, -2e-20, True),
    (3e-10, 3e-10 + 1e-22, False),
    (1e9, 1e9 + 1, True),
    (1e9 + 0.5, 1e9 + 1, True),
    (1e12, 1e12 + 1, True),
    (1e18, 1e18 + 256, False),
    (0.0, 0.1 + 0.2 - 0.3, False),
    (0.0, 1e-12, True),
    (-1e-20, 0.0, True),
    (-sys.float_info.max, sys.float_info.max, True),
]


def new_bests(scores, sign=1):
    entries = [
        Entry(id=str(n), parent_id="0" if n else None, score=score, failed=False, unit_scores={0: score})
        for n, score in enumerate(scores)
    ]
    replayed = replay(
        Trace("t", Plan(sign=sign), entries), replay_settings([Layer("t", {"allocator": "full"})])
    )
    counted = [fate.entry.id for fate in replayed.new_bests]
    assert counted == [fate.entry.id for fate in replayed.fates if fate.case.outcome == "new_best"]
    return counted


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("low", "high", "gain"), PAIRS)
def test_the_search_the_replay_and_the_summary_agree(low, high, gain, sign):
    worse, better, plan = sign * low, sign * high, Plan(sign=sign)
    assert plan.beats(better, worse) == gain
    assert new_bests([worse, better], sign) == ["1"] * gain
    told = change(SimpleNamespace(direction="maximize" if sign > 0 else "minimize"), worse, better)
    assert told.endswith("better") if gain else told == "No change"


def test_gains_too_small_to_count_add_up():
    assert new_bests([1.5, 1.5 + 1e-10, 1.5 + 2e-10, 1.5 + 3e-10]) == ["2"]


@pytest.mark.parametrize(("offset", "gains"), [(5.5, False), (0, True)])
def test_a_run_and_its_replay_find_the_same_new_bests(store, tmp_path, offset, gains):
    evaluator = f"""\
    import math, runpy
    def evaluate(path):
        return {offset} + 1e-10 * math.tanh(runpy.run_path(path)["f"](0.5))
    """
    run(store, write_problem(tmp_path / "tiny", evaluator=evaluator), allocator="full", budget=8)
    found = rows(store, "from episodes where outcome = 'new_best'")
    assert bool(found) == gains
    replayed = replay(stored_trace(store, "r"), replay_settings([Layer("t", {"allocator": "full"})]))
    assert bool(replayed.new_bests) == gains
