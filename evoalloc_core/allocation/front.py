"""The Pareto front of a run with several objectives: the programs that no other matches on all of them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evoalloc_core.base.direction import FEW_ROUNDINGS, ROUNDING
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.records.tables import Case

Floats = NDArray[np.float64]

LARGEST = 1e100
"""Values are clipped to this, so that a penalty overflows nothing."""


@dataclass(frozen=True)
class Front:
    """A program's point has its score and then each further objective, signed so that higher is better."""

    plan: Plan
    members: tuple[Case, ...] = ()
    """By score, the best first."""
    tolerances: tuple[float, ...] = ()
    """For each further objective, the share of a value that may be noise. A lead within it is a tie."""

    def __contains__(self, candidate_id: str) -> bool:
        return any(member.candidate_id == candidate_id for member in self.members)

    def values(self, case: Case) -> list[float]:
        """A scored program's objectives, as the evaluator gave them."""
        return [case.score or 0.0, *(case.metrics[name] for name in self.plan.further)]

    def signed(self, values: ArrayLike) -> Floats:
        signs = (self.plan.sign, *self.plan.further.values())
        return np.asarray(np.clip(np.asarray(values, dtype=float), -LARGEST, LARGEST) * signs)

    def margins(self, points: Floats) -> Floats:
        """How far each point would have to fall back, on every objective, for a member to match it.

        It is positive for a point that would join, and in units of the score. Each objective counts by its
        range over the front.
        """
        reach = self._with_tolerance(self._points) / self._scales
        leads = points[:, 0, None] / self._scales[0] - reach[:, 0]
        for axis in range(1, len(self._scales)):
            np.maximum(leads, points[:, axis, None] / self._scales[axis] - reach[:, axis], out=leads)
        return np.asarray(leads.min(axis=1) * self._scales[0])

    def judged(self, case: Case) -> Case:
        """A candidate that has a score, with joining the front as what makes a new best."""
        if not self.members or case.score is None or case.cause == "seed":
            return case
        margin = self._margin(case)
        return replace(case, margin=margin, outcome="new_best" if margin > 0 else case.outcome)

    def including(self, cases: Iterable[Case]) -> "Front":
        """The front once these have arrived, in order. Of programs that tie, the first stays."""
        front = self
        for case in cases:
            if case.score is not None and (not front.members or front._margin(case) > 0):
                own = front._with_tolerance(front.signed(front.values(case)))
                kept = [
                    each for each, point in zip(front.members, front._points, strict=True) if any(point > own)
                ]
                members = sorted([*kept, case], key=lambda each: tuple(-self.signed(self.values(each))))
                front = replace(front, members=tuple(members))
        return front

    def crowding(self) -> list[float]:
        """For each member, the room between its neighbours along every objective, as in NSGA-II.

        The ends of the front, which have one neighbour, get as much as any other member has.
        """
        room = np.zeros(self._points.shape)
        for axis, values in enumerate((self._points / self._scales).T):
            order = np.argsort(values, kind="stable")
            gaps = values[order[2:]] - values[order[:-2]]
            room[order, axis] = gaps.max(initial=0) or 1
            room[order[1:-1], axis] = gaps
        return [float(each) for each in room.sum(axis=1)]

    def _margin(self, case: Case) -> float:
        return float(self.margins(self.signed([self.values(case)]))[0])

    def _with_tolerance(self, points: Floats) -> Floats:
        shares = np.maximum(ROUNDING, (0, *(self.tolerances or (0,) * len(self.plan.further))))
        return np.asarray(points + np.where(points == 0, FEW_ROUNDINGS, shares * np.abs(points)))

    @cached_property
    def _points(self) -> Floats:
        rows = [self.values(member) for member in self.members]
        return self.signed(np.reshape(rows, (-1, 1 + len(self.plan.further))))

    @cached_property
    def _scales(self) -> Floats:
        ranges, sizes = np.ptp(self._points, axis=0), np.abs(self._points).max(axis=0)
        return np.maximum(np.where(ranges > ROUNDING * sizes, ranges, np.where(sizes, sizes, 1)), 1 / LARGEST)
