"""Intervals over seeds. Every arm is resampled with the same draws, which pairs them by seed."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Conclusion = Literal["better", "worse", "within noise", "too few seeds"]

LEVEL = 0.95
RESAMPLES = 4000
ENOUGH_SEEDS = 5
"""With fewer, two equal allocators differ in the same direction on every seed too often."""


@dataclass(frozen=True)
class Interval:
    """A figure and its interval. What is never reached costs infinity, and saves minus infinity."""

    value: float
    low: float | None
    high: float | None


class Bootstrap:
    def __init__(self, seeds: int) -> None:
        draws = np.random.default_rng(0).multinomial(seeds, [1 / seeds] * seeds, RESAMPLES)
        self.seeds = seeds
        self.weights: Array = np.vstack([np.ones(seeds), draws]) / seeds
        """A row for the sample itself, then one for each resample."""

    def estimate(self, values: Array) -> Interval:
        """`values` has a figure for each row of `weights`. Infinite ones count like any other."""
        if self.seeds < 2:
            return Interval(float(values[0]), None, None)
        ordered, outside = np.sort(values[1:]), int(_tail(self.seeds) * RESAMPLES)
        return Interval(float(values[0]), float(ordered[outside]), float(ordered[-1 - outside]))

    def verdict(self, advantage: Interval, rounding: float = 1e-9) -> Conclusion:
        if self.seeds < ENOUGH_SEEDS or advantage.low is None or advantage.high is None:
            return "too few seeds"
        if advantage.low > rounding:
            return "better"
        return "worse" if advantage.high < -rounding else "within noise"


def _tail(n: int) -> float:
    """The share of resamples outside each end of an interval, widened for few seeds by Student's t."""
    from scipy.special import ndtr, stdtrit  # slow to import, and only comparisons need it

    return float(ndtr(-stdtrit(n - 1, (1 + LEVEL) / 2) * math.sqrt(n / (n - 1))))
