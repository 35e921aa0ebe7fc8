"""The mutators that the setting `mutator` can name."""

from evoalloc_core.base.registry import Registry
from evoalloc_core.proposal.mutator import Mutator

_REGISTRY = Registry[Mutator](
    "mutator",
    {},
    lambda part: not isinstance(part, type) and callable(getattr(part, "propose", None)),
    "an instance with a method propose(assignment, ask)",
)


def register_mutator(name: str, mutator: Mutator) -> None:
    """Let runs in this process choose a mutator by name."""
    _REGISTRY.register(name, mutator)


def mutator_named(name: str) -> Mutator:
    return _REGISTRY.find(name)
