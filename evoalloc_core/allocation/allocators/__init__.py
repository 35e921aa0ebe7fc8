"""The allocators, by name. A new one is a short file here and a line in `ALLOCATORS`."""

import difflib

from evoalloc_core.allocation.allocator import Allocator
from evoalloc_core.allocation.allocators.evoalloc import EvoAlloc
from evoalloc_core.allocation.allocators.full import Full
from evoalloc_core.allocation.allocators.learned import Learned
from evoalloc_core.errors import BadInput
from evoalloc_core.settings.run import Settings

ALLOCATORS: dict[str, type[Allocator]] = {
    "evoalloc": EvoAlloc,
    "learned": Learned,
    "full": Full,
}


def allocator_for(settings: Settings) -> type[Allocator]:
    name = settings.allocator_name
    if name not in ALLOCATORS:
        close = difflib.get_close_matches(name, ALLOCATORS, 1)
        hint = f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(ALLOCATORS)}."
        raise BadInput(f"There is no allocator {name!r}. {hint}")
    if ALLOCATORS[name].needs_model and settings.allocator_model is None:
        raise BadInput(f"The allocator {name} needs a model. Give --model, or use --allocator learned.")
    return ALLOCATORS[name]
