"""What a mutator is given and what it gives back, and the plug-ins that the setting `mutator` can name."""

import random
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from evoalloc_core.base.registry import Registry
from evoalloc_core.models.request import Ask
from evoalloc_core.settings.search import Operator


@dataclass(frozen=True, kw_only=True)
class Weakness:
    """An instance, or a step that scores a case, on which a program does badly. Never one of the holdout."""

    instance: int
    """Its position, from 0."""
    score: float
    best_score: float | None = None
    """The best that another good program scores on it, if that is better."""
    feedback: str = ""
    alike: int = 0
    """How many other instances have the same feedback."""


@dataclass(frozen=True)
class Program:
    """A program that has been evaluated."""

    candidate_id: str
    code: str
    score: float | None
    """None if it failed."""
    metrics: Mapping[str, Any] = field(default_factory=dict)
    feedback: str = ""
    seconds: float | None = None
    """Its longest call of the evaluator, rounded up to a share of the time limit. None if unknown."""
    timed_out: bool = False
    weaknesses: tuple[Weakness, ...] = ()
    """For a parent: where it does worst, the most telling first."""


@dataclass(frozen=True)
class Attempt:
    """An earlier edit of the same parent that did not help."""

    description: str
    score: float | None
    failure: str
    timed_out: bool = False


@dataclass(frozen=True, kw_only=True)
class Assignment:
    """One slot of a generation."""

    candidate_id: str
    island: int = 0
    parent: Program
    inspirations: tuple[Program, ...] = ()
    """Other good programs. For a crossover, the first is the second parent."""
    attempts: tuple[Attempt, ...] = ()
    lessons: tuple[str, ...] = ()
    hints: tuple[str, ...] = ()
    """What the user has told the proposers while the run goes, oldest first."""
    best_score: float | None = None
    """The best so far."""
    angle: str = ""
    """Where to look for a gain, in a sentence. Each slot of a generation gets another."""
    operator: Operator = "diff"
    broken: Program | None = None
    """A failed edit of the parent. If given, it is to be repaired, whatever the operator."""
    block: int | None = None
    """The one evolve block to edit, counted from 0 over all files."""
    model: str | None = None
    rng: random.Random


@dataclass(frozen=True, kw_only=True)
class Proposal:
    code: str | None
    """The whole new program, or None if there is no usable edit."""
    operator: str
    description: str = ""
    model: str | None = None
    fault: str = ""
    """Why there is no code."""


class Mutator(Protocol):
    def propose(self, assignment: Assignment, ask: Ask) -> Proposal:
        """Propose one program. Called from many threads; draws only from `assignment.rng`."""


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
