"""A race for a worst case, a median or another quantile, which only the instances near it can move.

The instances that a candidate has yet to run are drawn many times, as its parent's results plus changes like
those that it has shown. Its chance is the share of draws whose quantile beats the best's.
"""

from collections.abc import Sequence

import numpy as np

from evoalloc_core.allocation.proof import Agreement
from evoalloc_core.allocation.racing.ordering import Floats
from evoalloc_core.allocation.racing.race import Families, Prospect
from evoalloc_core.base.direction import ROUNDING
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.sandbox.aggregates import QUANTILES
from evoalloc_core.evaluation.trial import Evidence
from evoalloc_core.records.tables import Case

DRAWS, LEAST_DRAWS, MOST_VALUES = 1000, 100, 100_000
"""With many instances there are fewer draws, so that a decision stays quick."""
TAILS = 3
"""The degrees of freedom of a change's t-distribution."""
HUGE = 1e100


def cannot_win(plan: Plan, best: Case, evidence: Evidence) -> bool:
    """Whether its quantile would not beat the best's, however well it did on the rest."""
    count, known = plan.size - bool(plan.steps), dict(zip(evidence.units, evidence.scores, strict=True))
    perfect = plan.sign * max(HUGE, *map(abs, best.unit_scores))
    at_best = [known.get(unit, perfect) for unit in range(count)]
    return not plan.beats(plan.score(at_best), plan.score(best.unit_scores[:count]))


class QuantileRace:
    """`steps` says how closely the score follows the quantile, if it is one of steps."""

    def __init__(
        self, plan: Plan, best: Case, families: Families, steps: Agreement | None, seed: int
    ) -> None:
        self._plan, self._best, self._seed, self._count = plan, best, seed, plan.size - bool(plan.steps)
        self._doubt, self.slope = (steps.doubt, steps.slope) if steps else (0.0, 1.0)
        scores = self._clipped(best.unit_scores)
        self._bar = float(self._quantiles(scores[None])[0])
        # An edit tends to change a large result by more than a small one, as it does run times.
        self._sizes = np.abs(scores) + (np.median(np.abs(scores)) or np.abs(scores).max() or 1.0)
        moves = [self._changes(case.unit_scores, parent) for case, parent in families if parent]
        squares = [np.mean(move[move != 0] ** 2) for move in moves if move.any()]
        self._usual_square = float(np.median(squares)) if squares else 0.01
        ranks = np.argsort(np.argsort(scores, kind="stable"), kind="stable")
        distance = np.abs(ranks - QUANTILES[plan.aggregate] * (self._count - 1))
        nearest_first = np.argsort(distance, kind="stable").tolist()
        self.order: Sequence[int] = range(self._count) if steps else nearest_first

    def prospect(self, evidence: Evidence, parent: Case) -> Prospect:
        if not self._doubt and cannot_win(self._plan, self._best, evidence):
            return Prospect(0.0)
        units, rng = list(evidence.units), np.random.default_rng([self._seed % 2**63, len(evidence.units)])
        results = self._clipped(parent.unit_scores)
        results[units] = self._clipped(evidence.scores)
        seen = self._changes(results.tolist(), parent)[units]
        moved = seen[seen != 0]
        draws = min(DRAWS, max(LEAST_DRAWS, MOST_VALUES // self._count))
        column, table = (draws, 1), (draws, self._count)

        # Each draw is one edit that fits what was seen: how many results it moves, which way and how far.
        shifted = moved.sum() / (len(moved) + 1)
        squares = self._usual_square + np.sum((moved - shifted) ** 2) + shifted**2
        spread = np.sqrt(squares / rng.chisquare(len(moved) + 1, column))
        shift = shifted + spread * rng.standard_normal(column) / np.sqrt(len(moved) + 1)
        reach = rng.beta(len(moved) + 0.5, len(seen) - len(moved) + 0.5, column)
        changes = (shift + spread * rng.standard_t(TAILS, table) / np.sqrt(TAILS)) * (
            rng.random(table) < reach
        )
        changes[:, units] = 0

        quantiles = self._quantiles(results + changes * self._sizes) + self._doubt * rng.standard_normal(
            draws
        )
        leads = self._plan.sign * (quantiles - self._bar)
        wins = leads[leads > ROUNDING * abs(self._bar)]
        return Prospect((len(wins) + 0.5) / (draws + 1), gain=float(np.median(wins)) if len(wins) else 0.0)

    def _changes(self, scores: Sequence[float], parent: Case) -> Floats:
        changes = (self._clipped(scores) - self._clipped(parent.unit_scores)) / self._sizes
        return np.where(np.abs(changes) > ROUNDING, np.clip(changes, -1e6, 1e6), 0)

    def _quantiles(self, rows: Floats) -> Floats:
        by_instance = rows.reshape(len(rows), self._plan.repeats, -1).mean(axis=1)
        return np.asarray(np.quantile(by_instance, QUANTILES[self._plan.aggregate], axis=1))

    def _clipped(self, scores: Sequence[float]) -> Floats:
        return np.array(scores[: self._count], dtype=float).clip(-HUGE, HUGE).astype(float)
