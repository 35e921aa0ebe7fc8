"""Changing the settings of a run that exists."""

import math
from collections.abc import Sequence
from functools import reduce

from evoalloc_core.base.errors import BadInput
from evoalloc_core.budget.ledger import Ledger
from evoalloc_core.budget.limits import Budget
from evoalloc_core.settings.layers import Layer, combine, count_as_preset
from evoalloc_core.settings.models import ModelSettings
from evoalloc_core.settings.run import LIMITS, Settings

FIXED = (
    "seed",
    "direction",
    "preset",
    "seed_from",
    "learn_from",
    "mutator",
    "allocator.name",
    "allocator.batch",
    "allocator.evolve",
    "allocator.hide_explored",
    "allocator.draft_first_strategy",
    "evaluation.repeats",
    "evaluation.noisy",
    "evaluation.objective",
    "evaluation.objectives",
    "evaluation.constraints",
    "evaluation.command",
    "evaluation.instances",
    "evaluation.arguments",
    "evaluation.gate",
    "evaluation.aggregate",
    "evaluation.steps",
    "evaluation.progress",
    "evaluation.timing",
    "evaluation.stages",
    "evaluation.stage_work",
    "evaluation.split_runs",
    "problem",
    "solver",
    "questions",
)
"""What a run's scores and its stored state depend on."""


def revise(stored: Settings, changes: Sequence[Layer], committed: Ledger) -> Settings:
    """`committed` is what the run has spent or reserved, which no limit may fall below."""
    revised = combine([Layer("the run's settings", stored.model_dump()), *changes])
    if revised.preset and revised.budget and revised.full_evals == stored.full_evals:
        revised = revised.model_copy(update={"full_evals": None})  # the new budget replaces it
    revised = count_as_preset(revised)
    for name in FIXED:
        before, after = (reduce(getattr, name.split("."), settings) for settings in (stored, revised))
        if before != after:
            raise BadInput(
                f"`{name}` is {before} in this run, and cannot change. "
                "Start a new run from its best programs with `evoalloc run PROBLEM --seed-from RUN`."
            )
    for name, (used, limit) in (
        Budget(committed, revised.budget, revised.full_evals, revised.max_candidates).usage().items()
    ):
        if limit != getattr(stored, name) and limit < used - 1e-9:
            raise BadInput(
                f"The run has spent or reserved {used:g}. `{name}` is its total: give more than that."
            )
    return revised.model_copy(update={"models": _models(stored, revised, changes)})


def raises_a_limit(stored: Settings, revised: Settings) -> bool:
    """Or lifts one, or sets one where there was none."""
    pairs = ((getattr(stored, name), getattr(revised, name)) for name in LIMITS)
    return any(old != new and (old or 0) < (new or math.inf) for old, new in pairs)


def _models(stored: Settings, revised: Settings, changes: Sequence[Layer]) -> tuple[ModelSettings, ...]:
    """A model that is only named keeps its key and price, and its address unless `api_base` is given."""
    moved = {"api_base": None} if any(layer.values.get("api_base") for layer in changes) else {}
    known = {model.handle: model.model_copy(update=moved) for model in stored.models}
    if not any({"model", "models"} & layer.values.keys() for layer in changes):
        return tuple(known[model.handle] for model in stored.models)
    return tuple(known.get(m.name, m) if m.model_fields_set == {"name"} else m for m in revised.models)


def extended(settings: Settings, further: float, committed: Ledger) -> Settings:
    """The settings with a further budget."""
    if settings.preset:
        base = settings.full_evals or committed.full_evals
        return settings.model_copy(update={"full_evals": base + int(further)})
    return settings.model_copy(update={"budget": (settings.budget or committed.work) + further})
