"""The seam between the search and whatever executes evaluators."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from evoalloc_core.problems.problem import Contract
from evoalloc_core.records.tables import Split, Status


class Solved(NamedTuple):
    """The reply to a query for the solver model, or why there is none."""

    refusal: str = ""
    text: str = ""


Solve = Callable[[int, object], Solved]
"""Serves a call's queries, numbered from 0. What it raises ends the work, and is no fault of the program."""


@dataclass(frozen=True)
class Call:
    """One call of the evaluator."""

    split: Split
    index: int
    repeat: int
    instance: Any = None
    earlier: Mapping[str, Any] = field(default_factory=dict)
    """For a stage, the metrics of the stage before it, if that is not among the same calls."""
    solve: Solve | None = None
    """Given where the problem has `solver.enabled`. It works only in the run's own process."""


@dataclass(frozen=True)
class UnitResult:
    """What one call gave. There is a finite score exactly when the status is `ok`."""

    status: Status
    score: float | None = None
    seconds: float = 0.0
    metrics: Mapping[str, Any] = field(default_factory=dict)
    feedback: str = ""
    isolated: bool = False
    """Whether the evaluator ran the candidate through `evoalloc.kit.call`."""


Deliver = Callable[[Call, UnitResult], None]


class Runner(Protocol):
    """Executes one problem's evaluator. Safe to call from many threads; it bounds its own concurrency."""

    @property
    def capacity(self) -> int:
        """How many calls of `run` can make progress at once."""

    def describe(self) -> Contract:
        """Load the evaluator and say what it offers. Raises `BadInput` if it is unusable."""

    def run(self, code: str, calls: Sequence[Call], deliver: Deliver) -> None:
        """Evaluate `code` on the calls in order, delivering each result as it arrives.

        Stops after the first result that is not `ok`. Whatever the program does is a result; only our own
        trouble, such as a full disk, is an exception. If `deliver` raises, the work ends there.
        """

    def close(self) -> None:
        """End every process. Calls of `run` in flight, and later ones, raise `Interrupted`."""
