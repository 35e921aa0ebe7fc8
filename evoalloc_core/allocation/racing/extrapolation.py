"""A first forecast of where a learning curve ends, from one finished curve beside it. Higher is better.

It knows nothing else of the run. So it takes an early gap for little more than a difference in speed, and a
curve that is behind keeps a fair chance for as long as it is rising.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from evoalloc_core.allocation.racing.ordering import Floats

CAUTIOUS, BOLD = (0.2, 0.4), (0.5, 0.35)
"""The share of an early gap that is left at the end, and the doubt in that. Of a late one, all is left."""
TREND, TREND_SWING = 0.2, 0.4
"""The same for the gap's recent change, carried on."""
UNSEEN = 0.012
"""An edit that has made no difference yet may still make about this share of the rise that is to come."""
STALLED = 0.15
"""A curve has stalled if it has risen by less than this share of the finished one's rise."""
WARM_UP = 0.08
"""Until about this share of the steps, a stalled curve may only be warming up."""
LUCK = 0.5
"""This share of the noise in a finished curve's last point is not expected again."""
EXACT = 1e-12
"""The least spread of a forecast."""


@dataclass(frozen=True)
class Forecasts:
    """Of the last point of each of some curves."""

    means: Floats
    spreads: Floats
    shapes: Floats
    """A row for each curve. Two that have gone alike so far are within about 1 of each other."""


@dataclass(frozen=True)
class FinishedCurves:
    points: Floats
    """A row for each."""
    noises: Floats
    """The standard deviation of a late point."""
    ends: Floats
    """Where a curve that is much like it would end."""
    gap_kept: tuple[float, float]

    @classmethod
    def of(cls, points: Floats, gap_kept: tuple[float, float]) -> "FinishedCurves":
        count, ends = points.shape[1], points[:, -1]
        if count < 12:  # too few to tell noise from shape
            return cls(points, np.zeros(len(points)), ends, gap_kept)
        backwards = points[:, : count // 2 - 1 : -max(1, count // 24)]
        # The median size of a second difference is 1.65 standard deviations.
        noises = np.median(np.abs(np.diff(backwards, 2)), axis=1) / 1.65
        luck = ends - np.polyfit(range(1, 6), backwards[:, 1:6].T, 1)[1]
        return cls(points, noises, ends - LUCK * np.clip(luck, -2 * noises, 2 * noises), gap_kept)

    def forecast(self, curves: Floats, choices: NDArray[np.intp]) -> Forecasts:
        """Each curve is set beside the nearest of the finished ones that its row of `choices` names."""
        seen, share = curves.shape[1], curves.shape[1] / self.points.shape[1]
        distances = np.abs(self.points[choices, :seen] - curves[:, None]).sum(axis=2)
        rows = choices[np.arange(len(curves)), distances.argmin(axis=1)]
        first, halfway, now = _levels(curves)
        its_first, its_halfway, its_now = _levels(self.points[rows, :seen])
        ends, noises, gaps = self.ends[rows], self.noises[rows], now - its_now
        trends = gaps - (halfway - its_halfway)
        # Early trends tell little, and late ones have little time to go on.
        onward = trends * math.sqrt(share) * min(1, 2 * (1 - share) / share)
        # A gap counts in full only near the end, as a learning rate often decays in the last third.
        kept, swing = self.gap_kept
        means = ends + (kept + (1 - kept) * share**3) * gaps + TREND * onward
        unseen = np.hypot(UNSEEN * (ends - its_now), math.sqrt(2) * noises) + EXACT
        spreads = np.sqrt((1 - share) * (swing * gaps) ** 2 + (TREND_SWING * onward) ** 2 + unseen**2)
        rises = its_now - its_first
        stalled = (gaps < 0) & (rises > 0) & (now - first + 2 * noises < STALLED * rises)
        means -= stalled * np.maximum(0, means - now) * (1 - math.exp(-((share / WARM_UP) ** 2)))
        if share == 1:
            means, spreads = curves[:, -1], np.full(len(curves), EXACT)
        shapes = np.column_stack([np.arcsinh(gaps / unseen), np.arcsinh(trends / unseen), 2 * stalled])
        return Forecasts(means, spreads, shapes)


def is_running_total(values: Sequence[float]) -> bool:
    """Whether they add up case by case. A learning curve has most of its rise in its first half."""
    start, middle, end = (abs(values[place]) for place in (0, len(values) // 2, -1))
    monotone = list(values) in (sorted(values), sorted(values, reverse=True))
    return monotone and start <= 2 * end / len(values) and middle <= 0.8 * end


def _levels(curves: Floats) -> list[Floats]:
    """At the start, halfway and now. Each is the mean of a quarter of the points so far."""
    seen = curves.shape[1]
    width = max(1, seen // 4)
    return [curves[:, end - width : end].sum(axis=1) / width for end in (width, (seen + 1) // 2, seen)]
