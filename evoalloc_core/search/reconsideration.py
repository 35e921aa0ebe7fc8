"""The last generations of a search that ends with budget to spare: denied candidates get another look."""

from dataclasses import replace

from evoalloc_core.base.journal import Journal
from evoalloc_core.budget.meter import LimitReached
from evoalloc_core.records.tables import RECONSIDER
from evoalloc_core.search.checkpoint import Checkpoint
from evoalloc_core.search.generation import Generation
from evoalloc_core.search.orders import candidate_id
from evoalloc_core.search.search import Search


def worth_reconsidering(search: Search, base: Checkpoint, journal: Journal) -> list[str]:
    """The allocator's choice among standing denials, less those reconsidered since the last proposal."""
    number = base.generation + 1
    situation = search.driver.situation(number, base, search.gateway.bind(journal, number))
    last_proposal = base.generation - base.reconsidering
    earlier = search.history.through(last_proposal).all().ids
    eligible = set(situation.history.denied().ids).intersection(earlier)
    try:
        chosen = search.driver.reconsider(situation) if eligible else ()
    except LimitReached:
        return []
    return [name for name in dict.fromkeys(chosen) if name in eligible]


class Reconsideration(Generation):
    """Nothing is proposed: each candidate is a copy of one that its reservation names."""

    def mutate(self) -> None:
        self.proposed = [
            replace(
                self.search.screen.remembered[name],
                candidate_id=candidate_id(self.number, slot),
                generation=self.number,
                slot=slot,
                operator=RECONSIDER,
                reopens=name,
                screen_detail=f"it repeats {name}",
                embedding=None,
                embedding_group=None,
            )
            for slot, name in enumerate(self.reservation.reconsidered)
        ]

    def _checkpoint(self, before: Checkpoint, after: Checkpoint) -> Checkpoint:
        """The reason to stop still holds, whatever was found."""
        return replace(
            super()._checkpoint(before, after),
            unusable_streak=before.unusable_streak,
            stagnant=before.stagnant,
            reconsidering=before.reconsidering + 1,
            ended=not self.cases,
        )
