"""Filling a slot's order: a parent, inspirations, and what has been tried on that parent."""

from functools import partial
from typing import cast

from evoalloc_core.allocation.cases import History
from evoalloc_core.base.randomness import derive
from evoalloc_core.proposal.mutator import Assignment, Attempt
from evoalloc_core.proposal.policy.state import Order
from evoalloc_core.records.tables import Case
from evoalloc_core.search.checkpoint import Checkpoint
from evoalloc_core.search.search import Search
from evoalloc_core.settings.search import Operator

ATTEMPTS_SHOWN = 4


def candidate_id(generation: int, slot: int) -> str:
    return f"g{generation}-{slot}"


def assign(search: Search, seen: Checkpoint, generation: int, slot: int, order: Order) -> Assignment:
    rng, archive = partial(derive, search.seed, generation, slot), search.archive(seen.generation)
    lead = slot if search.allocator.brood == 1 else 0  # a brood shares its first slot's parent
    members = archive.members(seen.islands[order.island])
    failed = archive.history.get(order.failure.candidate_id) if order.failure else None
    if failed:  # a follow-up is the failed candidate's sibling, so that it has a score to be judged by
        (parent,) = archive.members([failed.parent_id or ""])
    elif members:
        parent = archive.parent(members, derive(search.seed, generation, lead, "parent"))
    else:  # nothing has a score yet, so the seed is to be mended
        (parent,) = archive.members([candidate_id(0, 0)])
    repairing = order.operator == "repair"
    count = max(search.settings.search.inspirations, order.operator == "crossover")
    return Assignment(
        candidate_id=candidate_id(generation, slot),
        island=order.island,
        parent=search.program(parent),
        inspirations=tuple(
            map(search.program, archive.inspirations(members, parent, count, rng("inspiration")))
        ),
        attempts=_failed_attempts(archive.history, parent),
        lessons=seen.lessons,
        operator="diff" if repairing else cast(Operator, order.operator),
        broken=search.program(failed) if failed and repairing else None,
        block=None if order.block is None else order.block - 1,
        model=order.model,
        rng=rng("mutate"),
    )


def _failed_attempts(history: History, parent: Case) -> tuple[Attempt, ...]:
    """Edits of this parent that are known not to have helped. A denied one is not known."""
    failed = [c for c in history.children(parent.candidate_id) if c.outcome in ("invalid", "no_gain")]
    return tuple(
        Attempt(case.description, case.score, case.feedback if case.score is None else "")
        for case in failed[-ATTEMPTS_SHOWN:]
    )
