"""What a program must live with: the limits on its evaluation, and what it can import."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from evoalloc_core.problems.problem import Contract, Interpreter, Problem
from evoalloc_core.settings.run import Settings

QUICK_SECONDS = 2.0
_SHARES = (0.1, 0.25, 0.5, 0.75)


@dataclass(frozen=True)
class Conditions:
    seconds: float
    """The time limit."""
    applies_to: Literal["single", "instances", "stages"]
    """A single call of the evaluator, with any steps in it, or each instance, or each stage."""
    memory_mb: int
    solver: bool = False
    """Whether programs ask a model, which is not on the clock."""
    python: Interpreter | None = None
    """None if the program is not Python, or its interpreter is not known."""
    objectives: Mapping[str, str] = field(default_factory=dict)
    """The direction of each, if the settings list them."""
    constraints: tuple[str, ...] = ()


def conditions_of(problem: Problem, contract: Contract, settings: Settings) -> Conditions:
    evaluation, python = settings.evaluation, contract.interpreter
    # A resume may name another interpreter than the one that was looked at.
    known = python is not None and python.setting == evaluation.python
    known &= not evaluation.command or any("{python}" in word for word in evaluation.command)
    return Conditions(
        seconds=evaluation.timeout,
        applies_to=contract.kind,
        memory_mb=evaluation.memory_mb,
        solver=settings.solver.enabled,
        python=python if known and any(name.endswith(".py") for name in problem.files) else None,
        objectives=evaluation.objectives,
        constraints=evaluation.constraints,
    )


def rough_seconds(seconds: float, limit: float) -> float:
    """Rounded up to a share of the limit, so that a busy machine does not change a quick program's prompt."""
    bounds = (max(QUICK_SECONDS, share * limit) for share in _SHARES)
    return min(limit, next((bound for bound in bounds if seconds <= bound), limit))
