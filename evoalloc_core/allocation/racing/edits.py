"""What edits have lately done in this run: how large they were, how harmful, and how many did nothing.

It is learned from every race, lost ones too, so it follows a run whose edits shrink as it matures.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property

import numpy as np

from evoalloc_core.allocation.racing.ordering import Floats
from evoalloc_core.records.tables import Case

WINDOW = 60
LEVEL = -0.5
"""The mean effect of an edit, in units of its size, before the run has shown any."""
NEUTRAL = 1 / 3
"""The share of edits that change no score, likewise."""
PRIOR_RACES = 4
"""These two count as much as this many races."""
BANDWIDTH = 0.25
"""How near to an earlier edit's size the next one's is expected to be, in its logarithm."""
ANY_SIZE = 1 / 8
"""The density of a size that has not been seen, against about 1 for each time that one has."""
MAX_CHANGED = 400
OUTLIER = 3
"""A result is an outlier if it is this many times as far from what was expected as its race's median one."""
TAIL_MARGIN = 0.7
"""The tail index is taken at this fraction, as it is measured far short of the gains that decide a race."""
TAIL_SAMPLE = range(6, 25)
"""Outliers are counted among the first changed results of a race, if it has this many."""


@dataclass(frozen=True)
class Effect:
    """What a race has shown of one edit so far."""

    tried: float
    """The share that has been run of the instances on which a gain is possible."""
    hits: int
    """How many of those differ from the parent's."""
    changed: int = 0
    """How many results differ in all."""
    log_size: float = 0
    """The logarithm of the differences' standard deviation, in the evaluator's own unit."""
    level: float = 0
    """Their mean over all instances, in units of that size."""
    outliers: int = 0
    excess: float = 0
    """The sum of the logarithms of how many times too large each outlier is."""

    def with_outliers(self, residuals: Floats) -> "Effect":
        """`residuals` are those of the changed results."""
        sizes = np.abs(residuals[: TAIL_SAMPLE[-1]])
        if len(sizes) not in TAIL_SAMPLE or not (limit := OUTLIER * np.median(sizes)):
            return self
        beyond = sizes[sizes > limit] / limit
        return replace(self, outliers=len(beyond), excess=float(np.log(beyond).sum()))

    def rounded(self) -> list[float]:
        return [round(value, 3) for value in astuple(self)]


def effect_key(objective: int) -> str:
    """Where a step's note holds the effect on this objective."""
    return f"effect{objective or ''}"


def effect_of(case: Case, objective: int = 0) -> Effect | None:
    """As its race last saw it. The score is objective 0."""
    noted = case.notes.get("steps", [{}])[-1].get(effect_key(objective))
    return Effect(*noted) if noted else None


class Edits:
    def __init__(self, effects: Sequence[Effect], instances: int) -> None:
        self._effects = effects[-WINDOW:]
        moved = [effect for effect in self._effects if effect.changed]
        self._log_sizes = np.array([effect.log_size for effect in moved])
        self._widths = np.sqrt([BANDWIDTH**2 + 1 / (2 * effect.changed) for effect in moved])
        levels = np.clip([effect.level for effect in moved], -3, 3)
        self.level = float(PRIOR_RACES * LEVEL + levels.sum()) / (PRIOR_RACES + len(moved))
        self._counts = np.arange(min(instances, MAX_CHANGED) + 1)
        # Hill's estimate of a power law. The prior is one outlier in 20 results, and a tail of index 3.
        outliers = sum(effect.outliers for effect in moved)
        sampled = sum(min(e.changed, TAIL_SAMPLE[-1]) for e in moved if e.changed >= TAIL_SAMPLE[0])
        self._outlier_rate = (outliers + PRIOR_RACES) / (sampled + 20 * PRIOR_RACES)
        self._tail_index = (outliers + PRIOR_RACES) / (sum(e.excess for e in moved) + PRIOR_RACES / 3)

    def chance_of_outlier(self, gains: Floats) -> Floats:
        """That a changed result gains this many standard deviations, by the tail that the run has shown."""
        limit = OUTLIER * 0.675  # the median of a Gaussian's absolute value
        chances: Floats = (
            self._outlier_rate / 2 * np.maximum(gains / limit, 1) ** (-TAIL_MARGIN * self._tail_index)
        )
        return chances

    def density(self, log_sizes: Floats) -> Floats:
        """How likely the next edit is to have each of these sizes, up to a factor."""
        gaps = (log_sizes[:, None] - self._log_sizes) / self._widths
        density: Floats = ANY_SIZE + (np.exp(-(gaps**2) / 2) / self._widths).sum(axis=1) / np.sqrt(2 * np.pi)
        return density

    def after_ties(self, tried: float) -> tuple[float, float]:
        """For an edit that has tied on this share: the chance that it changes any instance, and how many.

        So ties count against a candidate only as far as the run's edits have proved to do nothing.
        """
        weights = self._spread * (1 - tried) ** self._counts
        some = float(weights[1:].sum())
        return some / float(weights.sum()), float(weights @ self._counts) / some if some else 1

    @property
    def usual_size(self) -> float | None:
        """Of the differences that an edit makes, in the evaluator's own unit. None if none has made any."""
        return float(np.exp(np.median(self._log_sizes))) if len(self._log_sizes) else None

    @property
    def neutral(self) -> float:
        """The share of edits that change nothing."""
        return float(self._spread[0])

    @cached_property
    def _spread(self) -> Floats:
        """The chance that an edit changes 0, 1, 2... instances, fitted by expectation-maximisation."""
        counts, some = self._counts, 1 / self._counts[1:]
        spread = prior = np.append(NEUTRAL, (1 - NEUTRAL) * some / some.sum())
        hits = np.array([min(effect.hits, counts[-1]) for effect in self._effects], dtype=int)[:, None]
        missed = np.array([max(1e-9, 1 - effect.tried) for effect in self._effects])[:, None]
        log_factorial = np.append(0, np.log(counts[1:]).cumsum())
        binomial = log_factorial - log_factorial[np.abs(counts - hits)] + (counts - hits) * np.log(missed)
        log_likelihood = np.where(counts >= hits, binomial, -np.inf)
        likelihood = np.exp(log_likelihood - log_likelihood.max(axis=1, keepdims=True))
        for _ in range(5):
            shares = likelihood * spread
            found = (shares / shares.sum(axis=1, keepdims=True)).sum(axis=0)
            spread = (found + PRIOR_RACES * prior) / (len(hits) + PRIOR_RACES)
        return spread
