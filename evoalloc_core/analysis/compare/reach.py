"""What the mean best-so-far curve costs to reach a score. Scores here are signed, so higher is better."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from evoalloc_core.analysis.compare.bootstrap import Array
from evoalloc_core.analysis.compare.curves import Axis, Curve

ROUNDING = 1e-12


def cost_to_reach(curves: Sequence[Curve], sign: int, axis: Axis, weights: Array, targets: Array) -> Array:
    """For each row of weights, the least cost at which the mean is at its target; infinity if never.

    A run that has ended keeps its last score. There is no mean while a run has no score.
    """
    steps = [_steps(curve, sign, axis) for curve in curves]
    grid = np.unique(np.concatenate([costs for costs, _ in steps]))
    table = np.array([np.append(np.nan, best)[np.searchsorted(at, grid, "right")] for at, best in steps])
    means = weights @ np.nan_to_num(table)
    reached = means >= (targets - ROUNDING * np.abs(targets))[:, None]
    reached &= weights @ np.isnan(table) == 0
    return np.where(reached.any(axis=1), grid[reached.argmax(axis=1)], np.inf)


def saving(cost: Array, reference: Array) -> Array:
    """The share of the reference's cost that was not needed."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(cost == reference, 0.0, 1 - cost / reference)


def area(curve: Curve, sign: int, horizon: float) -> float:
    """The best so far, averaged over work up to the horizon. The first score counts from the start."""
    costs, best = _steps(curve, sign, "work")
    if horizon == 0:
        return float(best[-1])
    return float(np.diff([0, *costs[1:], horizon]) / horizon @ best)


def _steps(curve: Curve, sign: int, axis: Axis) -> tuple[Array, Array]:
    """The costs at which the best changed, and what it became."""
    scored = [(getattr(point, axis), sign * point.best) for point in curve.points if point.best is not None]
    changes = [scored[0], *(after for before, after in pairwise(scored) if after[1] != before[1])]
    costs, best = np.array(changes, dtype=float).T
    return costs, best
