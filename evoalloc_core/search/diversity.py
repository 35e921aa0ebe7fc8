"""Niches: programs that differ along the metrics that the user names."""

import math
from collections.abc import Callable, Sequence

from evoalloc_core.records.tables import Case

BINS = 4
LENGTH = "length"

Describe = Callable[[Case], Sequence[object]]
"""A program's value for each named metric."""


def elites(ranked: Sequence[Case], describe: Describe) -> list[Case]:
    """The best of each niche, given the programs best first. Numbers are binned over their present range."""
    axes = [_binned(values) for values in zip(*map(describe, ranked), strict=True)]
    niches: dict[tuple[object, ...], Case] = {}
    for position, case in enumerate(ranked):
        niches.setdefault(tuple(axis[position] for axis in axes), case)
    return list(niches.values())


def _binned(values: Sequence[object]) -> list[object]:
    numbers = [value for value in values if isinstance(value, int | float) and math.isfinite(value)]
    low, high = min(numbers, default=0), max(numbers, default=0)

    def place(value: object) -> object:
        if not isinstance(value, int | float) or not math.isfinite(value):
            return repr(value)
        span = high / 2 - low / 2
        return min(BINS - 1, int((value / 2 - low / 2) / span * BINS)) if span else 0

    return [place(value) for value in values]
