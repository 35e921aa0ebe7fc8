"""A race on learning curves: from a candidate's points so far, the chance that it ends above the best.

`extrapolation` gives a first forecast, from the parent's curve or the best's. That is corrected by its errors
on precedents: the run's earlier curves that looked alike at the same step. So the run learns how far a point
can be believed, and one slow starter that wins lets the next go on.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from evoalloc_core.allocation.proof import Agreement
from evoalloc_core.allocation.racing.extrapolation import (
    BOLD,
    CAUTIOUS,
    FinishedCurves,
    Forecasts,
    is_running_total,
)
from evoalloc_core.allocation.racing.means import WIN_FROM_A_TIE
from evoalloc_core.allocation.racing.ordering import Floats
from evoalloc_core.allocation.racing.race import Families, Prospect, weight_of
from evoalloc_core.base.direction import ROUNDING
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.trial import Evidence
from evoalloc_core.records.tables import Case

PRIOR_CURVES = 2
"""What is assumed before any precedent counts as much as this many."""
TAIL_SHARES, TAIL_WIDTHS = np.array([0.85, 0.15]), np.array([0.8, 2.0])
"""The first forecast's errors have heavy tails: they are from two Gaussians, in units of its spread."""
LIKENESS = 0.7
"""A precedent counts for less by a Gaussian of this width, in the distance between the two shapes."""
BLUR = 0.5
"""A precedent's error stands for others near it, by this share of how much such errors vary."""
LATE_CHANGE, WIN_IF_CHANGED = 0.06, 0.4
"""That a curve which begins as a finished one's copy parts from it later, and that it then wins."""
LATE_CHANGE_OF_TOTAL = 0.6
"""The same for a running total, in which each step is another case."""


@dataclass(frozen=True)
class _Errors:
    """Of the first forecast at one step, on each precedent that went further, in units of its spread."""

    shapes: Floats
    weights: Floats
    means: Floats
    spreads: Floats
    """Above 0 for one that was stopped later, whose end is itself only a forecast."""


class _Precedents:
    """Stopped curves count too: the finished ones alone are those that were ahead, or caught up."""

    def __init__(
        self, curves: Sequence[Floats], weights: Floats, finished: FinishedCurves, choices: NDArray[np.intp]
    ) -> None:
        self._weights, self._finished, self._choices = weights, finished, choices
        self._lengths = np.array([len(curve) for curve in curves], int)
        self._points = np.zeros((len(curves), finished.points.shape[1]))
        self._copied, self._ends = np.zeros(len(curves)), np.zeros((2, len(curves)))
        for row, curve in enumerate(curves):
            self._points[row, : len(curve)] = curve
            self._copied[row] = _copied(curve, finished.points[choices[row]])
        for length in set(self._lengths.tolist()):
            last = self._forecast(rows := self._lengths == length, length)
            self._ends[:, rows] = last.means, last.spreads
        self._errors = dict[int, _Errors]()

    def errors(self, shape: Floats, seen: int) -> tuple[Floats, Floats, Floats]:
        """The first forecast's error on a curve of this shape: the shares, means and spreads of a mixture."""
        errors = self._errors_at(seen)
        weights = errors.weights * np.exp(-np.sum((errors.shapes - shape) ** 2, axis=1) / 2 / LIKENESS**2)
        total, usual = weights.sum() + PRIOR_CURVES, weights @ errors.means / (weights.sum() or 1)
        variance = (PRIOR_CURVES + weights @ np.minimum((errors.means - usual) ** 2, 4)) / total
        return (
            np.append(PRIOR_CURVES * TAIL_SHARES, weights) / total,
            np.append(np.zeros_like(TAIL_SHARES), errors.means),
            np.append(TAIL_WIDTHS, np.hypot(BLUR * math.sqrt(variance), errors.spreads)),
        )

    def chance_of_change(self, seen: int, prior: float) -> float:
        """That a curve which is a copy so far will not stay one."""
        weights, changed = self._weights * (self._copied >= seen), self._copied < self._lengths
        assumed = PRIOR_CURVES * prior * (1 - seen / self._points.shape[1])
        watched = np.where(changed, 1, self._watched(seen))
        return float((weights @ changed + assumed) / (weights @ watched + PRIOR_CURVES))

    def _errors_at(self, seen: int) -> _Errors:
        if seen not in self._errors:
            rows = self._lengths > seen
            then, (means, spreads) = self._forecast(rows, seen), self._ends[:, rows]
            weights, errors = (self._weights * self._watched(seen))[rows], (means - then.means) / then.spreads
            self._errors[seen] = _Errors(then.shapes, weights, errors, spreads / then.spreads)
        return self._errors[seen]

    def _watched(self, seen: int) -> Floats:
        """The share of the later steps that each took. One that was stopped at once confirms nothing."""
        return np.asarray((self._lengths - seen) / max(1, self._points.shape[1] - seen))

    def _forecast(self, rows: NDArray[np.bool_], seen: int) -> Forecasts:
        return self._finished.forecast(self._points[rows, :seen], self._choices[rows])


class CurveRace:
    """One generation's races. Inside it higher is better, and values far from the best's are logarithms, so
    that a loss may begin in the millions."""

    def __init__(
        self, plan: Plan, best: Case, families: Families, steps: Agreement, *, bold: bool = False
    ) -> None:
        """`steps` says how closely the score follows a curve's last point. If `bold`, an early gap counts for
        more until the run has shown otherwise, which suits a search that has candidates to spare."""
        self._gap_kept = BOLD if bold else CAUTIOUS
        self._late_change = LATE_CHANGE_OF_TOTAL if is_running_total(best.unit_scores[:-1]) else LATE_CHANGE
        self.order: Sequence[int] = range(plan.size - 1)
        self.slope, self._sign, self._best, self._steps = steps.slope, plan.sign, best, steps
        late = np.abs(best.unit_scores[3 * len(self.order) // 4 : len(self.order)])
        self._magnitude = min(float(np.quantile(late, 0.5, method="lower")), 1e200) or 1.0
        self._beside = dict[str, FinishedCurves]()
        """For each parent, its curve and the best's."""
        self._precedents = self._precedents_of(families)

    def prospect(self, evidence: Evidence, parent: Case) -> Prospect:
        """Its chance is that of beating the best, and any rival that is likely to."""
        if parent.candidate_id not in self._beside:
            self._beside[parent.candidate_id] = self._finished([parent, self._best])
        finished, seen = self._beside[parent.candidate_id], len(evidence.scores)
        curves = np.array([self._scaled(each) for each in (evidence.scores, *evidence.rivals)])
        # Curves that have yet to move are all alike.
        if _copied(curves[0], finished.points) == seen and np.ptp(curves[0]):
            changes = self._precedents.chance_of_change(seen, self._late_change)
            chance = max(WIN_IF_CHANGED * changes, 1e-9 if self._steps.ties_decide else WIN_FROM_A_TIE)
            return Prospect(chance, reach=len(self.order) - seen + 1)

        first = finished.forecast(curves, np.tile([0, 1], (len(curves), 1)))
        shares, errors, spreads = self._precedents.errors(first.shapes[0], seen)
        to_beat = np.max((first.means - first.spreads)[1:], initial=finished.points[1, -1])
        per_unit = self._magnitude * math.cosh(finished.points[1, -1])
        spreads = np.hypot(first.spreads[0] * spreads, self._steps.doubt / per_unit)
        leads = (first.means[0] + first.spreads[0] * errors - to_beat) / spreads
        chances = np.array([math.erfc(-lead / math.sqrt(2)) / 2 for lead in leads.tolist()])
        gains = spreads * (leads * chances + np.exp(-(leads**2) / 2) / math.sqrt(2 * math.pi))
        chance = min(max(float(shares @ chances), 1e-9), 1)
        return Prospect(chance, gain=float(shares @ gains) / chance * per_unit)

    def _precedents_of(self, families: Families) -> _Precedents:
        best = self._best
        pairs = [(c, p or best) for c, p in families if p or c.candidate_id != best.candidate_id]
        others = {case.candidate_id: case for case in (best, *(parent for _, parent in pairs))}
        rows = {name: row for row, name in enumerate(others)}
        # The best is set beside its parent only, and not beside itself.
        choices = [
            (rows[p.candidate_id], rows[p.candidate_id] if c.candidate_id == best.candidate_id else 0)
            for c, p in pairs
        ]
        return _Precedents(
            [self._scaled(case.unit_scores) for case, _ in pairs],
            np.array([weight_of(case) for case, _ in pairs]),
            self._finished(list(others.values())),
            np.array(choices, np.intp).reshape(-1, 2),
        )

    def _finished(self, cases: Sequence[Case]) -> FinishedCurves:
        return FinishedCurves.of(np.array([self._scaled(case.unit_scores) for case in cases]), self._gap_kept)

    def _scaled(self, scores: Sequence[float]) -> Floats:
        """The result that follows the steps is no point of the curve."""
        limit = self._magnitude * 1e100
        points = np.clip(scores[: len(self.order)], -limit, limit)
        return np.asarray(self._sign * np.arcsinh(points / self._magnitude))


def _copied(curve: Floats, others: Floats) -> int:
    """For how many steps a curve is the same as one of the others."""
    same = np.abs(others[:, : len(curve)] - curve) <= ROUNDING * np.abs(curve)
    return int(same.cumprod(axis=1).sum(axis=1).max())
