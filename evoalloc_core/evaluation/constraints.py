"""Holding a candidate's metrics to the run's constraints and objectives."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import mean
from typing import Any

from evoalloc_core.base.direction import differ, scaled_difference
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.results import SCORE_KEYS, is_finite
from evoalloc_core.settings.objectives import Constraint

NAME_A_METRIC = "Return it from the evaluator, or correct evaluation.objectives or evaluation.constraints."
_HOLDS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_LEAST, _MOST = 1e-12, 1e12
"""Of one constraint's violation."""


@dataclass(frozen=True)
class Breach:
    """Why a candidate has no score, though each call of the evaluator gave one."""

    cause: str
    violation: float | None = None
    """By how much it misses the bounds, each as a share of its bound. None if a metric is unusable."""


def breach_of(plan: Plan, results: Sequence[Mapping[str, Any]], score: float) -> Breach | None:
    """`results` are the metrics of each unit so far. A bound on the score or a mean waits for all of them."""
    if not plan.further and not plan.constraints:
        return None
    whole = len(results) == plan.size
    if plan.staged:  # only the last result is final
        results = results[-1:] if whole else ()
    scored = (plan.objective,) if plan.objective else SCORE_KEYS
    named = [*plan.further, *(each.metric for each in plan.constraints if each.metric not in scored)]
    values = {name: [metrics[name] for metrics in results if name in metrics] for name in named}
    for name, found in values.items():
        for value in found:
            if not is_finite(value) and (name in plan.further or not isinstance(value, bool)):
                shown = "missing or not finite" if value is None else repr(value)[:60]
                return Breach(f"The result's `{name}` is {shown}. It must be a finite number.")
        if whole and not found:
            offered = [name for name, value in results[-1].items() if isinstance(value, int | float)]
            keys = ", ".join([plan.objective or "score", *offered[:30]])
            return Breach(f"The result has no `{name}`. Its numeric keys: {keys}. {NAME_A_METRIC}")
    values |= {name: [score] if whole else [] for name in scored}
    broken = {
        each: worst
        for each in plan.constraints
        if (whole or not each.on_mean) and (worst := _worst(each, values[each.metric])) is not None
    }
    if not broken:
        return None
    causes = [_cause(each, worst, len(set(values[each.metric])) > 1) for each, worst in broken.items()]
    cause = " ".join(causes) + (f"\nOtherwise its score would be {score:.10g}." if whole else "")
    return Breach(cause, sum(_distance(each, worst) for each, worst in broken.items()))


def why_failed(feedback: str, violation: float | None) -> str:
    """In brief. The broken constraints are the feedback's first line, and an exception is its last."""
    return feedback[-300:] if violation is None else feedback.partition("\n")[0]


def _worst(constraint: Constraint, values: Sequence[float]) -> float | None:
    """The value that is furthest on the wrong side, if any is. Rounding puts none there."""
    bound, holds = constraint.bound, _HOLDS[constraint.relation]
    values = [mean(values)] if constraint.on_mean else values
    wrong = (value for value in values if not holds(value if differ(value, bound) else bound, bound))
    return max(wrong, key=lambda value: _distance(constraint, value), default=None)


def _distance(constraint: Constraint, value: float) -> float:
    size = scaled_difference(abs(constraint.bound) or 1, 0)
    return min(_MOST, max(_LEAST, abs(scaled_difference(value, constraint.bound)) / size))


def _cause(constraint: Constraint, value: float, varies: bool) -> str:
    where = " on average" if constraint.on_mean else " on its worst instance" if varies else ""
    return f"It breaks the constraint `{constraint.text}`, with {value:.10g}{where}."
