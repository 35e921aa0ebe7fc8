"""Filling a generation's slots: a parent, inspirations, an operator and a model for each."""

from functools import partial

from evoalloc_core.mutation.mutator import Assignment, Operator
from evoalloc_core.randomness import derive
from evoalloc_core.search.archive import choose_parent
from evoalloc_core.search.checkpoint import Checkpoint
from evoalloc_core.search.search import Search

OPERATORS: dict[Operator, float] = {"diff": 0.6, "rewrite": 0.3, "crossover": 0.1}


def candidate_id(generation: int, slot: int) -> str:
    return f"g{generation}-{slot}"


def assign(search: Search, seen: Checkpoint, generation: int, slot: int) -> Assignment:
    rng = partial(derive, search.seed, generation, slot)
    members, models = search.cases(seen.archive), search.settings.models
    parent = choose_parent(members, search.history.through(seen.generation), search.plan.sign, rng("parent"))
    others = [case for case in members if case is not parent]
    return Assignment(
        candidate_id=candidate_id(generation, slot),
        parent=search.program(parent),
        inspirations=tuple(map(search.program, rng("inspiration").sample(others, min(2, len(others))))),
        operator=rng("operator").choices(list(OPERATORS), list(OPERATORS.values()))[0],
        model=rng("model").choices(models, [model.weight for model in models])[0].name if models else None,
        rng=rng("mutate"),
    )
