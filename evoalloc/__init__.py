"""EvoAlloc: evolve programs, and spend evaluation only where it pays. docs/python.md covers these names."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evoalloc.api.runs import Result as Result, connect as connect, evolve as evolve, resume as resume
    from evoalloc.api.steering import add as add, hint as hint, pause as pause
    from evoalloc_core.allocation.allocator import Allocator as Allocator, Brief as Brief, Verdict as Verdict
    from evoalloc_core.allocation.allocators import register_allocator as register_allocator
    from evoalloc_core.allocation.asktell.interface import AskTell as AskTell
    from evoalloc_core.allocation.asktell.step import Step as Step
    from evoalloc_core.base.errors import BadInput as BadInput, EvoAllocError as EvoAllocError
    from evoalloc_core.evaluation.trial import Evidence as Evidence
    from evoalloc_core.models.request import Ask as Ask, Request as Request
    from evoalloc_core.proposal.mutator import (
        Assignment as Assignment,
        Proposal as Proposal,
        register_mutator as register_mutator,
    )
    from evoalloc_core.records.tables import Strategy as Strategy

_MODULES = {
    "evoalloc.api.runs": ("Result", "connect", "evolve", "resume"),
    "evoalloc.api.steering": ("add", "hint", "pause"),
    "evoalloc_core.allocation.allocator": ("Allocator", "Brief", "Verdict"),
    "evoalloc_core.allocation.allocators": ("register_allocator",),
    "evoalloc_core.allocation.asktell.interface": ("AskTell",),
    "evoalloc_core.allocation.asktell.step": ("Step",),
    "evoalloc_core.base.errors": ("BadInput", "EvoAllocError"),
    "evoalloc_core.evaluation.trial": ("Evidence",),
    "evoalloc_core.models.request": ("Ask", "Request"),
    "evoalloc_core.proposal.mutator": ("Assignment", "Proposal", "register_mutator"),
    "evoalloc_core.records.tables": ("Strategy",),
}

if not TYPE_CHECKING:  # or a type checker would accept any name
    __all__ = sorted(name for names in _MODULES.values() for name in names)

    def __getattr__(name: str) -> object:
        """Import on first use, so that the command line starts quickly."""
        from importlib import import_module

        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(module), name)
        raise AttributeError(f"module 'evoalloc' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
