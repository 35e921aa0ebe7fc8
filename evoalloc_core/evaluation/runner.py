"""The interface between the search and whatever executes evaluators."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from evoalloc_core.problems.problem import Contract, Problem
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
    earlier: tuple["Call", ...] = ()
    """For a stage, the stages before it. A process that has not run them runs them first."""
    solve: Solve | None = None
    """Given where the problem has `solver.enabled`. It works only in the run's own process."""
    steps: int = 0
    """If the evaluator is followed step by step: how many the seed took. The call is then for the step
    numbered `index` or, at this number, for the result. A process that is not yet there catches up first."""
    method: Literal["evaluate", "aggregate", "start"] = "evaluate"
    """With `start`, the process only passes the gate and loads the evaluator."""
    rival: str | None = None
    """With `evaluation.timing`: the text of the program that is timed beside this one."""
    cutoff: float | None = None
    """The seconds after which it is clearly slower than its rival, and is stopped."""

    @property
    def continues(self) -> bool:
        """Whether it builds on what its process has done before."""
        return bool(self.earlier or self.rival or (self.steps and self.index))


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
    setup_seconds: float = 0.0
    """For the first call of a process: loading the evaluator, and repeating earlier stages or steps."""
    steps: Sequence[Sequence[float]] = ()
    """For a call that was not followed step by step: the value and the seconds of each step in it."""
    ended: bool = False
    """Whether a step was asked for, and this is the evaluator's result instead."""
    returned: str = ""
    """Where a function aggregates the instances: this one's result, as JSON."""
    total: float | None = None
    """And with the last instance to be run, the function's value."""
    reference: float | None = None
    """The score of the call's `rival`, just before or after."""
    unpaired: str = ""
    """If there is a rival and no `reference`: how the rival failed."""

    @property
    def is_last(self) -> bool:
        """Whether the evaluation is over, whatever else was asked for."""
        return self.ended or self.status != "ok"


Deliver = Callable[[Call, UnitResult], None]


class OpenEvaluation(Protocol):
    """One program in one process and one scratch folder, which are kept from step to step."""

    def step(self, calls: Sequence[Call], deliver: Deliver) -> None:
        """Make the calls in order, delivering each result as it arrives. Starts the process if there is none.

        Stops after a result that `is_last`. Whatever the program does is a result; only our own
        trouble, such as a full disk, is an exception. If `deliver` raises, the work ends there.
        """

    def close(self) -> None:
        """End the process and remove its files. A later step starts another."""


class Runner(Protocol):
    """Executes one problem's evaluator. Safe to call from many threads; `Workers` bounds how many."""

    @property
    def capacity(self) -> int:
        """How many steps can make progress at once."""

    @property
    def problem(self) -> Problem:
        """What it evaluates. In a run, its folder is the run's own copy."""

    def describe(self) -> Contract:
        """Load the evaluator and say what it offers. Raises `BadInput` if it is unusable."""

    def open(self, code: str) -> OpenEvaluation:
        """An evaluation of this program. Nothing starts before its first step."""

    def close(self) -> None:
        """End every process. Steps in flight, and later ones, raise `Interrupted`."""
