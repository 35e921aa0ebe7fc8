"""How many new bests the denials hid: the allocator's own chances, corrected by what exploration found.

Exploration depends only on what was known at the time, so the explored denials speak for the others with no
weights. Weights of 1 / probability would say "none, for certain" whenever none of a few was a new best.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from evoalloc_core.base.direction import scaled_difference
from evoalloc_core.records.tables import Case

DRAWS = 8000
ODDS = np.arange(-12, 4.5, 0.5)
"""Denials are grouped by the log odds of their chance. Those with no chance are one more group."""
SHIFT, SHIFT_SPREAD = -0.3, 0.6
"""The prior on how far the allocator's log odds are out, all in one direction."""
BLIND, BLIND_SPREAD = -7.0, 2.0
"""The prior on the log odds of a new best that the allocator had no sign of."""
UNRATED = (0.5, 2.0)
"""The Beta prior on the share of new bests among denials with no chance."""


@dataclass(frozen=True)
class Hidden:
    """The posterior median, and a 90% interval."""

    estimate: int
    low: int
    high: int


def explored_bests(cases: Iterable[Case]) -> set[str]:
    """The explored denials that beat the best, and every earlier candidate of their generation too."""
    found, leads = set[str](), dict[tuple[int, float | None], float]()
    for case in cases:
        if case.outcome == "new_best" and case.margin is not None:  # a front has room for many at once
            found.update([case.candidate_id] if case.cause == "explore" else [])
        elif case.outcome == "new_best" and case.score is not None:
            race = case.generation, case.best_score
            lead = abs(scaled_difference(case.score, case.best_score or 0))
            if lead > leads.get(race, -1):
                leads[race] = lead
                if case.cause == "explore":
                    found.add(case.candidate_id)
    return found


def audit(cases: Iterable[Case]) -> Hidden | None:
    """Of a run's cases, oldest first. None if candidates were denied and none of them was explored."""
    unseen, won, lost = np.zeros((3, len(ODDS) + 1), dtype=np.int64)
    bests, denials = list[Case](), dict[str | None, tuple[bool, int]]()
    for case in cases:  # once, as a long run's do not fit in memory
        denials.pop(case.reopens, None)
        if case.outcome == "new_best":
            bests.append(case)
        if case.denied or case.cause == "explore":
            denials[case.candidate_id] = case.cause != "explore", _group(case.chance)
    found = explored_bests(bests)
    for name, (unexplored, group) in denials.items():
        (unseen if unexplored else won if name in found else lost)[group] += 1
    if not unseen.any():
        return Hidden(0, 0, 0)
    if not (won + lost).any():
        return None
    rng = np.random.default_rng(0)
    shift, blind = rng.normal((SHIFT, BLIND), (SHIFT_SPREAD, BLIND_SPREAD), (DRAWS, 2)).T[..., None]
    log_miss = -np.logaddexp(0, ODDS + shift) - np.logaddexp(0, blind)
    rates = -np.expm1(log_miss)
    fit = np.log(rates) @ won[:-1] + log_miss @ lost[:-1]
    weights = np.exp(fit - fit.max())
    likely = rates[rng.choice(DRAWS, DRAWS, p=weights / weights.sum())]
    unrated = rng.beta(UNRATED[0] + won[-1], UNRATED[1] + lost[-1], DRAWS)
    hidden = rng.binomial(unseen, np.column_stack([likely, unrated])).sum(axis=1)
    return Hidden(*map(int, np.quantile(hidden, (0.5, 0.05, 0.95), method="inverted_cdf")))


def _group(chance: float | None) -> int:
    if chance is None:
        return len(ODDS)
    chance = min(max(chance, 1e-9), 1 - 1e-9)
    return int(np.abs(ODDS - math.log(chance / (1 - chance))).argmin())
