"""The new bests that denials lose, and the bar that holds them to `allocator.risk`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evoalloc_core.allocation.audit import explored_bests
from evoalloc_core.allocation.racing.ordering import Floats
from evoalloc_core.records.tables import Case

BARS = np.geomspace(1 / 128, 2, 33)
PRIOR_BESTS = 2
"""The bar that a run starts with counts as much as this many new bests."""
TRUST = 0.1
"""The estimate's record counts as much as this many expected finds, so that one real find outweighs it."""


@dataclass(frozen=True)
class Losses:
    """Of some recent cases."""

    cases: Sequence[Case]
    found: float
    """How many new bests the run finds in so many cases."""

    @property
    def explored(self) -> int:
        """The new bests that were denied, and found by exploration."""
        return len(explored_bests(self.cases))

    @property
    def surprise(self) -> float:
        """How many times more of those there were than their chances allowed for. At least 1."""
        expected = sum(case.chance or 0 for case in self.cases if case.cause == "explore")
        return max(1, (self.explored + TRUST) / (expected + TRUST))

    @property
    def lost(self) -> float:
        """The expected number among the denials that stand."""
        return self.surprise * sum(case.chance or 0 for case in self.cases if case.denied)

    @property
    def share(self) -> float:
        """Of all new bests, those that were denied. `found` is an average, so `explored` may exceed it."""
        return min(1, (self.lost + self.explored) / (self.lost + self.found or 1))

    def bar(self, risk: float, price: float, first: float) -> float:
        """The highest bar at which these cases would have lost no more than `risk` of their new bests.

        The run's `first` bar is taken to lose just that, on `PRIOR_BESTS` more.
        """
        assumed = risk * PRIOR_BESTS * BARS / first
        lost = self.surprise * (self._lost_at(price * BARS) + assumed)
        return float(np.interp(risk * (self.found + self.lost + PRIOR_BESTS), lost, BARS))

    def _lost_at(self, prices: Floats) -> Floats:
        """At each price: the sum of the cases' chances at the first step that was not worth it."""
        stops, unreached = list[tuple[float, float, float]](), list[tuple[float, float]]()
        for case in self.cases:
            lowest = np.inf
            for step in (step for step in case.notes.get("steps", ()) if "yield" in step):
                if step["yield"] < lowest:
                    stops.append((step["yield"], lowest, step["chance"]))
                    lowest = step["yield"]
            if case.probability < 1 and 0 < lowest < np.inf:
                unreached.append((lowest, stops[-1][2]))
        low, high, chances = np.reshape(stops, (-1, 3)).T[..., None]
        # At a lower price a denied case would have gone on, and been stopped at a chance as much lower.
        last, doubts = np.reshape(unreached, (-1, 2)).T[..., None]
        lost = (chances * ((low < prices) & (prices <= high))).sum(axis=0)
        return np.maximum.accumulate(lost + (doubts * prices / last / 2 * (prices <= last)).sum(axis=0))
