"""Filling a generation's slots: an island, a parent, inspirations, an operator and a model for each."""

from functools import partial

from evoalloc_core.allocation.cases import History
from evoalloc_core.mutation.mutator import Assignment, Attempt
from evoalloc_core.randomness import derive
from evoalloc_core.records import Case
from evoalloc_core.search.checkpoint import Checkpoint
from evoalloc_core.search.search import Search

ATTEMPTS_SHOWN = 4


def candidate_id(generation: int, slot: int) -> str:
    return f"g{generation}-{slot}"


def assign(search: Search, seen: Checkpoint, generation: int, slot: int) -> Assignment:
    rng, settings = partial(derive, search.seed, generation, slot), search.settings.search
    archive, models = search.archive(seen.generation), search.settings.models
    lead = slot if search.allocator.brood == 1 else 0  # a brood shares its first slot's parent
    island = (generation + lead) % len(seen.islands)
    if members := archive.members(seen.islands[island]):
        parent = archive.parent(members, derive(search.seed, generation, lead, "parent"))
    else:  # nothing has a score yet, so the seed is to be mended
        (parent,) = archive.members([candidate_id(0, 0)])
    operator = rng("operator").choices(list(settings.operators), list(settings.operators.values()))[0]
    count = max(settings.inspirations, operator == "crossover")
    return Assignment(
        candidate_id=candidate_id(generation, slot),
        island=island,
        parent=search.program(parent),
        inspirations=tuple(
            map(search.program, archive.inspirations(members, parent, count, rng("inspiration")))
        ),
        attempts=_failed_attempts(archive.history, parent),
        lessons=seen.lessons,
        operator=operator,
        model=rng("model").choices(models, [model.weight for model in models])[0].name if models else None,
        rng=rng("mutate"),
    )


def _failed_attempts(history: History, parent: Case) -> tuple[Attempt, ...]:
    """Edits of this parent that are known not to have helped. A denied one is not known."""
    failed = [c for c in history.children(parent.candidate_id) if c.outcome in ("invalid", "no_gain")]
    return tuple(
        Attempt(case.description, case.score, case.feedback if case.score is None else "")
        for case in failed[-ATTEMPTS_SHOWN:]
    )
