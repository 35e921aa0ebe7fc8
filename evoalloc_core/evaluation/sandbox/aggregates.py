"""The named ways in which instances become a score. The host uses them too."""

from __future__ import annotations

import math
from collections.abc import Sequence

QUANTILES = {"min": 0.0, "median": 0.5, "p95": 0.95, "max": 1.0}
NAMES = ("mean", "geomean", *QUANTILES)


def aggregate(name: str, scores: Sequence[float]) -> float:
    """A quantile is interpolated, as numpy's is. A geometric mean is 0 unless every score is positive."""
    if any(map(math.isnan, scores)):
        return math.nan
    if name in QUANTILES:
        ordered, place = sorted(scores), QUANTILES[name] * (len(scores) - 1)
        low, high, share = ordered[math.floor(place)], ordered[math.ceil(place)], place % 1
        return low if low == high else low * (1 - share) + high * share
    import statistics  # only now, or every evaluator's process would carry it

    if name == "geomean":
        return statistics.geometric_mean(scores) if min(scores) > 0 else 0.0
    return float(statistics.mean(scores))  # exact: a sum overflows where a penalty is the largest float
