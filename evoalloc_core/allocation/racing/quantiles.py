"""A race for a worst case, a median or another quantile, which only the instances near it can move.

The instances that a candidate has yet to run are drawn many times, and its chance is the share of draws whose
quantile beats the best's. The draws are made on ranks (a Gaussian copula): a candidate's results follow its
parent's as closely as they have so far, and are spread alike. Noise added to the parent's own results would
widen their tails, and so rule out a better worst case, and would ignore bounds and ties.
"""

from collections.abc import Sequence
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from evoalloc_core.allocation.proof import Agreement
from evoalloc_core.allocation.racing.ordering import Floats
from evoalloc_core.allocation.racing.race import Prospect
from evoalloc_core.base.direction import ROUNDING
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.sandbox.aggregates import QUANTILES
from evoalloc_core.evaluation.trial import Evidence
from evoalloc_core.records.tables import Case

DRAWS, LEAST_DRAWS, MOST_VALUES = 1000, 100, 100_000
"""With many instances there are fewer draws, so that a decision stays quick."""
CORRELATIONS = np.array([0.2, 0.5, 0.7, 0.85, 0.93, 0.97, 0.99])
"""Between a candidate's results and its parent's, from a rewrite to a small edit. Each is as likely."""
SHIFT = 0.7
"""How far an edit usually moves all the results, in deviations of how far it moves each on its own."""
LEAPS, LEAP = 0.1, 2.0
"""This share of edits moves them all by about so many normal scores, as one that mends a run of ties does."""
LEAST_SPREAD = 0.5
"""Of the parent's normal scores, which have none if its results are all the same."""
HUGE = 1e100


def cannot_win(plan: Plan, best: Case, evidence: Evidence) -> bool:
    """Whether its quantile would not beat the best's, however well it did on the rest."""
    count, known = plan.size - bool(plan.steps), dict(zip(evidence.units, evidence.scores, strict=True))
    perfect = plan.sign * max(HUGE, *map(abs, best.unit_scores))
    at_best = [known.get(unit, perfect) for unit in range(count)]
    return not plan.beats(plan.score(at_best), plan.score(best.unit_scores[:count]))


class QuantileRace:
    """`steps` says how closely the score follows the quantile, if it is one of steps."""

    def __init__(self, plan: Plan, best: Case, steps: Agreement | None, seed: int) -> None:
        self._plan, self._best, self._seed, self._count = plan, best, seed, plan.size - bool(plan.steps)
        self._doubt, self.slope = (steps.doubt, steps.slope) if steps else (0.0, 1.0)
        scores = self._clipped(best.unit_scores)
        self._bar = float(self._quantiles(scores[None])[0])
        ranks = np.argsort(np.argsort(scores, kind="stable"), kind="stable")
        distance = np.abs(ranks - QUANTILES[plan.aggregate] * (self._count - 1))
        nearest_first = np.argsort(distance, kind="stable").tolist()
        self.order: Sequence[int] = range(self._count) if steps else nearest_first

    def prospect(self, evidence: Evidence, parent: Case) -> Prospect:
        if not self._doubt and cannot_win(self._plan, self._best, evidence):
            return Prospect(0.0)
        units, rng = list(evidence.units), np.random.default_rng([self._seed % 2**63, len(evidence.units)])
        seen, inherited = self._clipped(evidence.scores), self._clipped(parent.unit_scores)
        scale = _NormalScores(np.concatenate([seen, inherited, self._clipped(self._best.unit_scores)]))
        draws = min(DRAWS, max(LEAST_DRAWS, MOST_VALUES // self._count))
        results = scale.results(_draw(scale.of(inherited), units, scale.of(seen), draws, rng))
        results[:, units] = seen
        quantiles = self._quantiles(results) + self._doubt * rng.standard_normal(draws)
        leads = self._plan.sign * (quantiles - self._bar)
        wins = leads[leads > ROUNDING * abs(self._bar)]
        return Prospect((len(wins) + 0.5) / (draws + 1), gain=float(np.median(wins)) if len(wins) else 0.0)

    def _quantiles(self, rows: Floats) -> Floats:
        by_instance = rows.reshape(len(rows), self._plan.repeats, -1).mean(axis=1)
        return np.asarray(np.quantile(by_instance, QUANTILES[self._plan.aggregate], axis=1))

    def _clipped(self, scores: Sequence[float]) -> Floats:
        return np.array(scores[: self._count], dtype=float).clip(-HUGE, HUGE).astype(float)


class _NormalScores:
    """Maps results to the standard normal quantiles of their ranks, and back. Ties share their mean rank."""

    def __init__(self, results: Floats) -> None:
        low, high = results.min(), results.max()
        beyond = (high - low or abs(high) or 1.0) / len(results)  # so that a draw can set a record
        self._results = np.concatenate([[low - beyond], np.sort(results), [high + beyond]])
        self._scores = _normal_quantiles(len(self._results))

    def of(self, results: Floats) -> Floats:
        first, after = self._results.searchsorted(results), self._results.searchsorted(results, "right")
        return np.asarray(np.interp((first + after - 1) / 2, np.arange(len(self._scores)), self._scores))

    def results(self, scores: Floats) -> Floats:
        return np.asarray(np.interp(scores, self._scores, self._results))


@lru_cache(64)
def _normal_quantiles(count: int) -> Floats:
    return np.array([NormalDist().inv_cdf((rank + 1) / (count + 1)) for rank in range(count)])


def _draw(parent: Floats, units: list[int], seen: Floats, draws: int, rng: np.random.Generator) -> Floats:
    """A row of normal scores for each draw, from a correlation and shift that fit those `seen`."""
    correlations, leaps = np.tile(CORRELATIONS, 2), np.repeat([False, True], len(CORRELATIONS))
    expected = parent.mean() + correlations[:, None] * (parent - parent.mean())
    spreads = max(parent.std(), LEAST_SPREAD) * np.sqrt(1 - correlations**2)
    sizes = np.where(leaps, LEAP / spreads, SHIFT)
    errors, precisions = (seen - expected[:, units]) / spreads[:, None], len(units) + sizes**-2
    shifts = errors.sum(axis=1) / precisions
    fits = (precisions * shifts**2 - (errors**2).sum(axis=1)) / 2 - len(units) * np.log(spreads)
    fits += np.log(np.where(leaps, LEAPS, 1 - LEAPS) / sizes / np.sqrt(precisions))
    weights = np.exp(fits - fits.max())
    drawn = rng.choice(len(correlations), draws, p=weights / weights.sum())
    shift = shifts[drawn, None] + rng.standard_normal((draws, 1)) / np.sqrt(precisions[drawn, None])
    noise = rng.standard_normal((draws, len(parent)))
    return np.asarray(expected[drawn] + spreads[drawn, None] * (shift + noise))
