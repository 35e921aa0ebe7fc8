"""Racing: a candidate against the best, on the same instances, in growing steps."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import median
from typing import Protocol

import numpy as np

from evoalloc_core.allocation.racing.ordering import Floats, Ordering, order_instances
from evoalloc_core.base.direction import scaled_difference
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.trial import Evidence
from evoalloc_core.records.tables import Case

POOL = 400
"""A race runs over at most this many units, drawn at random: ordering them costs the cube of that."""
ORDERS, UNFAVOURED = 3, 0.6
"""Generations rotate among this many orders, as a single one would always miss the same differences."""
FIRST_SHARE = 0.015
GROWTH, GROWTH_WHEN_AHEAD = 1.2, 1.6
MAX_LEAD = 4.0
TIE_PENALTY = 0.8
"""A candidate that has scored exactly like its parent so far is ever less likely to differ at all."""
TAILS = 0.6
"""Differences have heavy tails, so each adds only this much of a degree of freedom."""

Scores = tuple[float, ...]


class Race(Protocol):
    def step(self, evidence: Evidence, *, ahead: bool) -> tuple[int, ...]:
        """The units to run next."""

    def lead(self, evidence: Evidence, parent: Case) -> float:
        """How far ahead of the best the candidate is likely to finish, in standard deviations."""


@dataclass(frozen=True)
class _Fit:
    ordering: Ordering
    units: tuple[int, ...]
    magnitude: float
    """Scores are divided by this, so that none overflows when squared."""
    noise: float | None
    """The usual variance of a residual: a difference from the parent, less what earlier ones predict."""
    firmness: float
    """How many residuals that guess counts for. Few, if some edits move scores far more than others."""


class InstanceRace:
    def __init__(
        self,
        plan: Plan,
        best: Case,
        families: Sequence[tuple[Case, Case | None]],
        seed: int,
        turn: int | None,
    ) -> None:
        """`families` are recent full cases, each with its parent. With no `turn`, units run as listed."""
        self._plan, self._best, self._families = plan, best, families
        known = tuple((case.unit_scores, parent.unit_scores if parent else None) for case, parent in families)
        self._fit = _fit(plan, best.unit_scores, known, seed, turn and turn % ORDERS)

    def step(self, evidence: Evidence, *, ahead: bool) -> tuple[int, ...]:
        seen, units = len(evidence.units), self._fit.units
        if seen >= len(units):
            return tuple(sorted(set(range(self._plan.size)).difference(units)))
        first = round(FIRST_SHARE * len(units))
        return units[seen : max(seen + 1, first, int(seen * (GROWTH_WHEN_AHEAD if ahead else GROWTH)))]

    def lead(self, evidence: Evidence, parent: Case) -> float:
        fit, pool = self._fit, len(self._fit.units)
        seen, units = min(pool, len(evidence.units)), list(evidence.units[:pool])
        theirs = _scaled(parent.unit_scores, fit.magnitude)
        differences = _scaled(evidence.scores[:pool], fit.magnitude) - theirs[units]
        behind = float((_scaled(self._best.unit_scores, fit.magnitude) - theirs).mean()) * pool
        if not differences.any():
            return max(-MAX_LEAD, -TIE_PENALTY * math.log1p(seen) - (parent is not self._best))
        differences += self._luck(parent, theirs)[units]
        residuals = fit.ordering.whitening[:seen, :seen] @ differences
        # The first residual is mostly the candidate's level, and says little about its noise.
        guess = fit.noise or float(residuals[0] ** 2) or float(differences @ differences)
        noise = (fit.firmness * guess + float(residuals[1:] @ residuals[1:])) / (fit.firmness + seen - 1)
        variance = (fit.ordering.unexplained[seen] if seen < pool else 0) + pool * (
            1 - pool / self._plan.size
        )
        margin = self._plan.sign * (float(fit.ordering.weights[:seen] @ residuals) - behind)
        t, freedom = margin / math.sqrt(noise * variance or 1e-300), fit.firmness + 1 + TAILS * (seen - 1)
        normal = math.sqrt((freedom - 0.5) * math.log1p(min(abs(t), 1e100) ** 2 / freedom))
        return math.copysign(min(normal, MAX_LEAD), t)

    def _luck(self, parent: Case, scores: Floats) -> Floats:
        """The part of the parent's scores that is noise, which its child will not repeat."""
        others = [case.unit_scores for case, _ in self._families[-8:] if case is not parent]
        unusual = scores - (_scaled(others, self._fit.magnitude).mean(axis=0) if others else 0)
        unusual -= unusual.mean()
        variance = float(unusual @ unusual) / (len(unusual) - 1)
        noise = self._fit.noise or 0
        return unusual * (noise / (noise + variance) if variance else 0)


class StageRace:
    """Stages run in order, and each has a scale of its own."""

    def __init__(self, plan: Plan, best: Case, cases: Sequence[Case]) -> None:
        self._plan, self._best, self._cases = plan, best, cases

    def step(self, evidence: Evidence, *, ahead: bool) -> tuple[int, ...]:
        return (len(evidence.units),)

    def lead(self, evidence: Evidence, parent: Case) -> float:
        stage = len(evidence.units) - 1
        level = self._best.unit_scores[stage]
        gap = self._plan.sign * scaled_difference(evidence.scores[stage], level)
        reached = (case.unit_scores[stage] for case in self._cases if len(case.unit_scores) > stage)
        earlier = (abs(scaled_difference(score, level)) for score in reached)
        usual = median([size for size in (*earlier, abs(gap)) if size] or [1])
        return max(-MAX_LEAD, min(MAX_LEAD, 2 * (gap / usual)))


@lru_cache(maxsize=8)  # most generations add no fully evaluated case
def _fit(
    plan: Plan, best: Scores, known: tuple[tuple[Scores, Scores | None], ...], seed: int, turn: int | None
) -> _Fit:
    count = min(POOL, plan.size)
    pool = np.array(
        range(count) if turn is None else sorted(random.Random(seed).sample(range(plan.size), count))
    )
    magnitude = max(map(abs, best)) or 1.0
    scores = np.array([_scaled(each, magnitude)[pool] for each in (best, *(own for own, _ in known))])
    pairs = [
        row - _scaled(theirs, magnitude)[pool]
        for row, (_, theirs) in zip(scores[1:], known, strict=True)
        if theirs
    ]
    # Any smaller, and the mean of a pair's squares could underflow to zero.
    differences = np.array([pair for pair in pairs if pair @ pair > 1e-300]).reshape(-1, len(pool))
    favour = None if turn is None else np.where((np.arange(len(pool)) + turn) % ORDERS == 0, 1.0, UNFAVOURED)
    made = order_instances(scores, differences, (pool % plan.instances) / plan.instances, favour)
    noises = ((differences[:, made.order] @ made.whitening.T)[:, 1:] ** 2).mean(axis=1)
    logs = np.log(noises[noises > 0])
    # The log of a variance with n degrees of freedom varies by about 2 / n, so the rest is the edits' own.
    spread = (float(logs.var()) * len(logs) + 2) / (len(logs) + 1) - 2 / (len(pool) - 1) if len(logs) else 2
    firmness = min(5.0, max(0.7, 3 / max(spread, 0.1)))
    noise = math.exp(logs.mean()) if len(logs) else None
    return _Fit(made, tuple(pool[made.order].tolist()), magnitude, noise, firmness)


def _scaled(scores: Scores | Sequence[Scores], magnitude: float) -> Floats:
    limit = min(magnitude, 1e290) * 1e18
    return np.asarray(np.clip(scores, -limit, limit) / magnitude)
