"""The rules of the benchmark `score`, on which its fairness rests."""

import math
from statistics import fmean, median, stdev

import pytest

from benchmarks.speed.problem import world
from benchmarks.speed.problem.plan import Plan
from benchmarks.speed.score.model import parent_in
from benchmarks.speed.score.part import ratios
from benchmarks.speed.score.referee import Referee


def climb():
    """The programs that a greedy search keeps, up to the first that reaches the target."""
    kept, number = [world.SEED], 0
    while (best := world.behaviour(kept[-1]).score) < world.TARGET:
        child, number = world.child(kept[-1], 0, number), number + 1
        if (known := world.behaviour(child)) and known.score > best:
            kept.append(child)
    return kept


def lines(program, instances, ended):
    return "".join(f"{'-'.join(map(str, program))} {each} {ended - 1} {ended}\n" for each in instances)


def test_edits_have_the_recorded_effects():
    seed = world.behaviour(world.SEED)
    children = [world.behaviour(world.child(world.SEED, 0, number)) for number in range(2000)]
    changed = [child for child in children if child not in (None, seed)]
    gains = [child.score - seed.score for child in changed if child.score > seed.score]
    noise = [stdev(map(float.__sub__, child.scores, seed.scores)) for child in changed[:100]]
    assert children.count(None) / 2000 == pytest.approx(0.06, abs=0.02)
    assert len(gains) / 2000 == pytest.approx(0.14, abs=0.02)
    assert median(gains) == pytest.approx(world.GAIN, rel=0.2)
    assert fmean(noise) == pytest.approx(7 * world.GAIN, rel=0.1)
    assert fmean(changed[0].scores) == pytest.approx(changed[0].score)


@pytest.mark.parametrize("heading", ["The current program: initial.py", "Current Program", "Current program"])
def test_the_model_edits_the_parent_and_no_other_program(heading):
    before, parent, after = (world.text(program) for program in [(1,), (2, 3), (4,)])
    prompt = f"# Current Program Information\n{before}\n# {heading}\n{parent}\n# Another program\n{after}"
    assert parent_in(prompt) == (2, 3)


def test_the_clock_stops_at_the_last_instance_of_a_program_that_reaches_the_target(tmp_path):
    *_, short, winner = climb()
    log = tmp_path / "log"
    referee = Referee(log)
    last = lines(winner, [0], 30)
    so_far = lines(short, range(world.INSTANCES), 10) + lines(winner, range(1, world.INSTANCES), 20) * 2
    log.write_text(so_far + last[:-2])
    assert not referee.reached()
    log.write_text(so_far + last + lines(winner, [0], 40))
    assert referee.reached()
    assert referee.reached_at == 30


def test_a_cascade_and_an_early_stop_end_only_what_is_behind():
    cascade, early = Plan(stages=[2, 4], thresholds=[0.5, 0.6]), Plan(early_stop=[0.5, 0.05, 3])
    scores = [[], [0.4] * 2, [0.55] * 2, [0.55] * 4, [0.7] * 4, [0.7] * 6]
    assert [list(cascade.next_instances(each, 6)) for each in scores] == [[0, 1], [], [2, 3], [], [4, 5], []]
    scores = [[0.1, 0.2], [0.1, 0.2, 0.1], [0.9, 0.8, 0.9]]
    assert [list(early.next_instances(each, 6)) for each in scores] == [[2], [], [3]]


def test_a_censored_run_counts_as_the_slowest():
    said = ratios([10, math.inf, 50], [100, 100, 100])
    assert said.startswith("0.50 (target at most 0.33: MISSED); worst seed censored")
