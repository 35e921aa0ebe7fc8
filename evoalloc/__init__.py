"""EvoAlloc: evolve programs, and spend evaluation only where it pays. docs/python.md covers these names."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evoalloc.api.result import Result
    from evoalloc.api.runs import connect, evolve, resume
    from evoalloc_core.allocation.allocator import Allocator, Brief, Verdict
    from evoalloc_core.allocation.allocators import register_allocator
    from evoalloc_core.allocation.asktell.interface import AskTell, Step
    from evoalloc_core.base.errors import BadInput, EvoAllocError
    from evoalloc_core.evaluation.trial import Evidence
    from evoalloc_core.models.request import Ask, Request
    from evoalloc_core.proposal.mutator import Assignment, Proposal
    from evoalloc_core.proposal.mutators.plugins import register_mutator
    from evoalloc_core.records.tables import Strategy

__all__ = [
    "Allocator",
    "Ask",
    "AskTell",
    "Assignment",
    "BadInput",
    "Brief",
    "Evidence",
    "EvoAllocError",
    "Proposal",
    "Request",
    "Result",
    "Step",
    "Strategy",
    "Verdict",
    "connect",
    "evolve",
    "register_allocator",
    "register_mutator",
    "resume",
]

_HOMES = {
    "evoalloc.api.result": ("Result",),
    "evoalloc.api.runs": ("connect", "evolve", "resume"),
    "evoalloc_core.allocation.allocator": ("Allocator", "Brief", "Verdict"),
    "evoalloc_core.allocation.allocators": ("register_allocator",),
    "evoalloc_core.allocation.asktell.interface": ("AskTell", "Step"),
    "evoalloc_core.base.errors": ("BadInput", "EvoAllocError"),
    "evoalloc_core.evaluation.trial": ("Evidence",),
    "evoalloc_core.models.request": ("Ask", "Request"),
    "evoalloc_core.proposal.mutator": ("Assignment", "Proposal"),
    "evoalloc_core.proposal.mutators.plugins": ("register_mutator",),
    "evoalloc_core.records.tables": ("Strategy",),
}

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> object:
        """Import on first use, so that the command line starts quickly."""
        from importlib import import_module

        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(home), name)
        raise AttributeError(f"module 'evoalloc' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
