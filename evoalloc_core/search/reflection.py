"""What a generation asks of a model beside its evaluations: lessons, and a revision of the allocator."""

from dataclasses import dataclass, replace

from evoalloc_core.allocation.allocator import Situation
from evoalloc_core.allocation.consolidation import Revised
from evoalloc_core.budget.reservation import Reservation
from evoalloc_core.search.checkpoint import Checkpoint
from evoalloc_core.search.lessons import are_due, distil
from evoalloc_core.search.search import Search


@dataclass(frozen=True)
class Reflection:
    search: Search
    reservation: Reservation
    known: Checkpoint
    situation: Situation

    def lessons(self) -> tuple[str, ...]:
        return distil(self.search, self.known, self.situation.ask) if self._is_wanted else ()

    @property
    def postpones_lessons(self) -> bool:
        """Whether any that are due are left to a later generation."""
        return not (self._is_wanted and (self.reservation.ordered or are_due(self.search, self.known)))

    def revision(self) -> Revised | None:
        situation = self.situation
        budget = replace(situation.budget, candidates=situation.budget.candidates if self._is_wanted else 0)
        # Of the generations that overlap only one revises, so the next to do so has seen its result.
        in_turn = situation.generation % (situation.lag + 1) == 0
        its_turn = in_turn if self.reservation.ordered else self.reservation.reflects
        return self.search.driver.revise_aside(replace(situation, budget=budget), its_turn=its_turn)

    @property
    def _is_wanted(self) -> bool:
        """Whether it is the one to ask, and the limits leave room for a generation that sees the answer."""
        settings, reservation = self.search.settings, self.reservation
        size = settings.generation_size if reservation.ordered else reservation.proposals
        coming = size * (self.situation.lag + 1 + settings.fixed_lag)
        left = self.search.driver.pace(self.known).proposals_left.values()
        # Nothing is proposed after a generation that only reconsiders.
        return reservation.reflects and bool(reservation.proposals) and all(room > coming for room in left)
