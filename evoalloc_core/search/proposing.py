"""Having one candidate proposed, once."""

from dataclasses import replace

from evoalloc_core.base.errors import BadInput
from evoalloc_core.base.journal import Journal
from evoalloc_core.budget.meter import LimitReached
from evoalloc_core.records.tables import Candidate
from evoalloc_core.search.orders import Orders, assign, candidate_id
from evoalloc_core.search.search import Search


def proposed(
    search: Search, journal: Journal, orders: Orders, slot: int, hints: tuple[str, ...]
) -> Candidate | None:
    """None if a limit forbids it. It is journalled: a plug-in may be costly, and may never repeat itself."""
    generation = orders.generation
    key = f"proposal/{candidate_id(generation, slot)}"
    if (stored := journal.get(key)) is not None:
        return Candidate(**stored)
    assignment = replace(assign(search, orders.base, generation, slot, orders.slots[slot]), hints=hints)
    try:
        proposal = search.propose(assignment, journal, generation)
    except LimitReached:
        return None
    texts = proposal.code, proposal.model, proposal.operator, proposal.description, proposal.fault
    if not all(isinstance(text, str | None) for text in texts):  # in the journal, it would be for good
        raise BadInput(f"The mutator {search.settings.mutator} must put only text in a Proposal.")
    candidate = Candidate(
        candidate_id=assignment.candidate_id,
        generation=generation,
        slot=slot,
        parent_id=assignment.parent.candidate_id,
        island=assignment.island,
        code=proposal.code,
        model=proposal.model,
        operator=proposal.operator,
        description=proposal.description or "",
        screen_detail=proposal.fault,
    )
    journal.put(key, vars(candidate))
    return candidate
