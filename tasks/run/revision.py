"""Changing the settings of a run that exists."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from evoalloc_core.allocation.allocators import allocator_for
from evoalloc_core.base.errors import BadInput
from evoalloc_core.base.text import one_line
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


class FixedSetting(BadInput):
    """A change that takes a new run."""

    def __init__(self, message: str, changed: Mapping[str, Any]) -> None:
        super().__init__(message)
        self.changed = changed
        """All that was to change, fixed or not, by dotted name."""


def revise(stored: Settings, changes: Sequence[Layer], committed: Ledger) -> Settings:
    """`committed` is what the run has spent or reserved, which no limit may fall below."""
    revised = combine([Layer("the run's settings", stored.model_dump()), *changes])
    if revised.preset and revised.budget and revised.full_evals == stored.full_evals:
        revised = revised.model_copy(update={"full_evals": None})  # the new budget replaces it
    if stored.search.growth and any("generation_size" in layer.values for layer in changes):
        revised = revised.model_copy(update={"search": revised.search.model_copy(update={"growth": False})})
    revised = count_as_preset(revised)
    revised = _keeping_the_allocator(stored, revised)
    revised = revised.model_copy(update={"models": _models(stored, revised, changes)})
    _refuse_fixed(stored, revised)
    for name, (used, limit) in (
        Budget(committed, revised.budget, revised.full_evals, revised.max_candidates).usage().items()
    ):
        if limit != getattr(stored, name) and limit < used - 1e-9:
            raise BadInput(
                f"The run has spent or reserved {used:g}. `{name}` is its total: give more than that."
            )
    return revised


def _keeping_the_allocator(stored: Settings, revised: Settings) -> Settings:
    """Naming the run's allocator changes nothing, even where the run has it by default."""
    if revised.allocator_name != stored.allocator_name:
        return revised
    allocator = revised.allocator.model_copy(update={"name": stored.allocator.name})
    return revised.model_copy(update={"allocator": allocator})


def _refuse_fixed(stored: Settings, revised: Settings) -> None:
    before = flattened(stored)
    changed = differences(before, flattened(revised))
    if name := next((name for name in changed if name in FIXED or name.partition(".")[0] in FIXED), None):
        if "allocator.name" in changed:
            allocator_for(revised)  # a new run would be refused too, if it is unknown or lacks a model
        value = "not set" if before[name] in (None, [], {}) else one_line(str(before[name]), 100)
        raise FixedSetting(f"`{name}` is {value} in this run, and cannot change.", changed)


def flattened(settings: Settings) -> dict[str, Any]:
    """Each setting by its dotted name, as JSON. A model is without its defaults."""
    found: dict[str, Any] = {}
    for name, value in settings.model_dump(mode="json").items():
        is_section = isinstance(getattr(settings, name), BaseModel)
        found |= {f"{name}.{key}": inner for key, inner in value.items()} if is_section else {name: value}
    return found | {"models": [model.model_dump(exclude_defaults=True) for model in settings.models]}


def differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, Any]:
    """The order of the objectives counts, as the first is the score."""
    return {
        name: value
        for name, value in after.items()
        if value != before[name] or (name == "evaluation.objectives" and list(value) != list(before[name]))
    }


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
