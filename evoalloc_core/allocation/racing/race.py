"""What every kind of race offers: the units to run next, and what the results so far promise."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from evoalloc_core.allocation.racing.edits import Effect
from evoalloc_core.evaluation.trial import Evidence
from evoalloc_core.records.tables import Case

FIRST_SHARE, GROWTH, GROWTH_WHEN_AHEAD = 0.02, 1.2, 1.6
GROWTH_AGAINST_THE_CLOCK = 2.5
"""When ahead. A longer step is spread over more workers, so a winner is a parent sooner."""
MAX_WEIGHT = 10
"""An explored case is weighted by 1 / its probability, up to this, so that one cannot outweigh the rest."""
Families = Sequence[tuple[Case, Case | None]]
"""Recent cases, each with its parent if that has a score. Only a race on curves is given unfinished ones."""


@dataclass(frozen=True)
class Prospect:
    """What a candidate's results so far promise."""

    chance: float
    effect: Effect | None = None
    gain: float | None = None
    """By how much it would beat the best, if it does. None while it has only tied its parent."""
    reach: float = 0
    """Until then: how many instances it would change, if any."""
    further: tuple[Effect, ...] = ()
    """With several objectives: the effect on each but the score."""


class Race(Protocol):
    """One generation's races against the best."""

    order: Sequence[int]
    """In which the units are run. Any that it leaves out come last, all at once."""
    slope: float
    """The score that a unit of a prospect's `gain` is worth."""

    def prospect(self, evidence: Evidence, parent: Case) -> Prospect:
        """Its chance is that of beating the best: 0 only if that is impossible."""


def weight_of(case: Case) -> float:
    """How many cases it stands for: an explored one, also for those like it that were not explored."""
    return min(MAX_WEIGHT, 1 / case.probability) if case.cause == "explore" else 1.0


def next_units(order: Sequence[int], evidence: Evidence, growth: float) -> list[int]:
    """The next step of a race. It multiplies the units by more than `growth`.

    All of a generation's candidates pause after the same units.
    """
    seen, end = set(evidence.units), max(1, round(FIRST_SHARE * len(order)))
    while end <= len(seen) * growth:
        end = max(end + 1, int(end * GROWTH))
    return [unit for unit in order if unit not in seen][: end - len(seen)]
