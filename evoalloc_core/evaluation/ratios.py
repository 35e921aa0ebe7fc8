"""Timed scores. Each is the rival's known score times a measured ratio, so all are on the seed's scale.

An interruption can multiply one call's time, so an instance's score is the median of its rounds.
"""

import sys
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

import numpy as np

from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.runner import UnitResult
from evoalloc_core.evaluation.sandbox.aggregates import aggregate

FEWEST_ROUNDS = 6
"""Of each instance, for an interval."""
RESAMPLES = 1000


def anchored(result: UnitResult, level: float) -> UnitResult:
    """A round's result, as it would be on a machine where the rival scores `level`."""
    if result.score is None or result.reference is None:
        return result
    score = level * (result.score / result.reference)
    return replace(result, score=min(max(score, sys.float_info.min), sys.float_info.max / 2))


def levels(plan: Plan, scores: Sequence[float]) -> tuple[float, ...]:
    """The unit scores of one or more whole evaluations, as those of one that has no noise."""
    return tuple(median(scores[each :: plan.instances]) for each in range(plan.instances)) * plan.repeats


def ratio_to_rival(plan: Plan, results: Sequence[UnitResult]) -> float | None:
    """A whole evaluation's score over its rival's. None unless it was paired throughout."""
    if len(references := [each.reference for each in results if each.reference]) < plan.size:
        return None
    theirs = levels(plan, references)
    own = [anchored(result, level).score or 0.0 for result, level in zip(results, theirs, strict=True)]
    return plan.score(own) / plan.score(theirs)


def bounds(plan: Plan, scores: Sequence[float], tail: float) -> tuple[float, float] | tuple[None, None]:
    """A bootstrap interval for the score of whole evaluations, which leaves out `tail` on each side."""
    if (rounds := len(scores) // plan.instances) < FEWEST_ROUNDS:
        return None, None
    rng, by_instance = np.random.default_rng(0), np.reshape(scores, (rounds, plan.instances)).T
    medians = np.array([np.median(rng.choice(each, (RESAMPLES, rounds)), axis=1) for each in by_instance])
    low, high = np.quantile(
        [aggregate(plan.aggregate, each) for each in medians.T.tolist()], [tail, 1 - tail]
    )
    return float(low), float(high)
