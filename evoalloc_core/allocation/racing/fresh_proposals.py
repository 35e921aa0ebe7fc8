"""The price of work where risk is unlimited: what the same spending would gain on fresh proposals.

Such a search is never short of candidates. It ends higher if it passes over a small gain, though that is a
new best, and looks for a large one.
"""

import math
from collections.abc import Sequence
from statistics import fmean, median_low

from evoalloc_core.allocation.racing.edits import effect_of
from evoalloc_core.allocation.racing.race import Prospect
from evoalloc_core.base.direction import scaled_difference
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.records.tables import Case

PREMIUM = 2
"""A long shot must promise this multiple of the recent gain for its work; a sure winner, just that gain."""
CURVE_PREMIUM = 8
"""The same on curves, where a long shot must run far before it shows anything."""
RECENT_CURVES = 8
RECENT_WORK = 3
"""On curves, a new best fades from memory over this much work: the easy gains run out within a few."""


def most_saved(proposal: float) -> float:
    """The largest share of a candidate's cost that a denial can save, if its proposal cost this much work.

    Prices are scaled by it. The less there is to save, the more it matters that chances are only estimates,
    and that an evaluated loser still serves as a parent or a warning.
    """
    return 1 / (1 + proposal)


class FreshProposals:
    def __init__(self, cases: Sequence[Case], plan: Plan, slope: float, proposal: float) -> None:
        """`slope` is the score that a unit of the race's own is worth, and `proposal` what each case cost
        before any work."""
        winners = [case for case in cases if case.outcome == "new_best" and case.best_score is not None]
        gains = [_gain(case) / slope for case in winners]
        # One great leap, such as mending a penalty, is no measure of what the next edit can bring.
        sizes = [effect.log_size for effect in map(effect_of, cases) if effect and effect.changed]
        most = scaled_difference(math.exp(min(median_low(sizes), 700)), 0) if sizes else math.inf
        # Before any is found: half a new best in 5 units of work, which changes half of the instances.
        self._bests_per_work = (len(winners) + 0.5) / (sum(case.work for case in cases) + 5)
        self._premium = PREMIUM
        if plan.steps == "curve":
            self._bests_per_work, self._premium = _recent_bests_per_work(cases), CURVE_PREMIUM
            if changes := _changes(cases)[-RECENT_CURVES:]:
                most = median_low(changes) / slope
        work = (sum(case.work for case in cases) + 1) / (len(cases) + 2)
        self._bests_per_work *= work / (work + proposal)
        self._most_saved = most_saved(proposal)
        self._usual_gain = min(fmean(gains), most) if gains else None
        reaches = [
            effect.hits / effect.tried for effect in map(effect_of, winners) if effect and effect.tried
        ]
        self._usual_reach = (sum(reaches) + 0.5 * plan.size / 2) / (len(reaches) + 0.5)

    def price(self, prospect: Prospect) -> float:
        """In new bests for a full evaluation. It is higher for a candidate whose gain would be small."""
        if prospect.gain is None:
            size = prospect.reach / self._usual_reach
        else:
            size = scaled_difference(prospect.gain, 0) / self._usual_gain if self._usual_gain else 1
        premium = math.pow(self._premium, 1 - prospect.chance)
        # Small gains are passed over only as far as proposals are cheap.
        choosiness = math.pow(premium / min(1, max(size, 1e-9)), self._most_saved)
        return self._most_saved * choosiness * self._bests_per_work


def _gain(winner: Case) -> float:
    """Over the best, or beyond the front."""
    ends = (winner.margin, 0) if winner.margin else (winner.score or 0, winner.best_score or 0)
    return abs(scaled_difference(*ends))


def _recent_bests_per_work(cases: Sequence[Case]) -> float:
    """It starts at a tenth, and one unit of work at that rate never fades, so that work is never free."""
    found = 0.1 * RECENT_WORK
    for case in cases:
        fading = math.exp(-case.work / RECENT_WORK)
        found = found * fading + math.sqrt(fading) * (case.outcome == "new_best")
    return (found + 0.1) / (RECENT_WORK + 1)


def _changes(cases: Sequence[Case]) -> list[float]:
    """The size of each edit whose score is known, and is not its parent's."""
    pairs = ((case.score, case.parent_score) for case in cases)
    return [abs(scaled_difference(a, b)) for a, b in pairs if a is not None and b is not None and a != b]
