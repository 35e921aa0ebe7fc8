"""The limits on work and counts. `meter` has those on tokens, money and time."""

import math
from dataclasses import dataclass, replace

from evoalloc_core.budget.ledger import Ledger
from evoalloc_core.budget.reservation import Reservation


@dataclass(frozen=True)
class Budget:
    """What has been spent, and the limits on it. None is no limit."""

    spent: Ledger
    work: float | None = None
    full_evals: int | None = None
    candidates: int | None = None

    def reserving(self, *reservations: Reservation) -> "Budget":
        """The budget as it would be if these reservations were spent in full."""
        evaluations = sum(each.episodes + each.confirmations for each in reservations)
        proposals = sum(each.proposals for each in reservations)
        spent = self.spent.plus(candidates=proposals, full_evals=evaluations, work=evaluations)
        return replace(self, spent=spent)

    def usage(self) -> dict[str, tuple[float, float]]:
        """What is spent and what is allowed, by the name of each limit that is set."""
        pairs = {
            "budget": (self.spent.work, self.work),
            "full_evals": (self.spent.full_evals, self.full_evals),
            "max_candidates": (self.spent.candidates, self.candidates),
        }
        return {name: (spent, limit) for name, (spent, limit) in pairs.items() if limit is not None}

    def left(self) -> dict[str, int]:
        """How many more episodes each limit has room for."""
        return {name: max(0, math.floor(limit - used + 1e-9)) for name, (used, limit) in self.usage().items()}

    def evaluations_left(self, most: int) -> int:
        """How many more full evaluations there is room for, up to `most`."""
        return min([most, *replace(self, candidates=None).left().values()])
