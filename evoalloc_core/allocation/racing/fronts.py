"""A race with several objectives: from a candidate's results so far, the chance that it joins the front.

Each objective has a race on instances of its own, which forecasts how far the candidate's mean will be from
its parent's. Outcomes are drawn from those forecasts together, as the objectives have gone together in the
run's edits, and are held against the front.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from evoalloc_core.allocation.front import Front
from evoalloc_core.allocation.racing.edits import Edits, effect_of
from evoalloc_core.allocation.racing.instances import WIN_IF_CHANGED, InstanceRace
from evoalloc_core.allocation.racing.means import terms
from evoalloc_core.allocation.racing.ordering import Floats
from evoalloc_core.allocation.racing.race import Families, Prospect
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.sandbox.aggregates import QUANTILES
from evoalloc_core.evaluation.trial import Evidence
from evoalloc_core.records.tables import Case

DRAWS = 1024
FREEDOM = 4
"""The draws are Student's t with this many degrees of freedom, as one instance may outweigh the rest."""
PRIOR_EDITS = 2
"""That the objectives are unrelated counts as much as this many edits."""
NO_RACE = "with several objectives, a candidate is stopped early only if each is a mean over the instances"


def can_race(plan: Plan, by_instance: Collection[str]) -> bool:
    """Whether some instances tell of every objective. `by_instance` are those that all of them report."""
    by_mean = not (plan.staged or plan.by_function or plan.aggregate in QUANTILES)
    return by_mean and plan.divisible and len(by_instance) == len(plan.further)


class FrontRace:
    """One generation's races. `estimated` are the recent cases that had one."""

    def __init__(self, front: Front, families: Families, estimated: Sequence[Case], *dice: int) -> None:
        self._front, plan, best = front, front.plan, front.members[0]
        self._axes = range(1 + len(plan.further))
        families = [
            (case, parent if parent and _is_by_instance(plan, parent) else None)
            for case, parent in families
            if _is_by_instance(plan, case)
        ]
        self._races = [
            InstanceRace(
                replace(plan, sign=sign),
                self._on(axis, best),
                [(self._on(axis, case), parent and self._on(axis, parent)) for case, parent in families],
                Edits([effect for case in estimated if (effect := effect_of(case, axis))], plan.size),
                *dice,
            )
            for axis, sign in enumerate((plan.sign, *plan.further.values()))
        ]
        in_turns = chain.from_iterable(zip(*(race.order for race in self._races), strict=True))
        self.order: Sequence[int] = list(dict.fromkeys(in_turns))
        self.slope = (abs(best.score or 0) or 1.0) if plan.aggregate == "geomean" else 1.0

        known = np.array([self._table(case) for case in (best, *(case for case, _ in families))])
        self._of_program = (np.ptp(known, axis=1) == 0).all(axis=0) & (np.ptp(known[:, 0], axis=0) > 0)
        """For each objective, whether it belongs to the program, like its size, so that any unit shows it."""
        changes = [self._table(case) - self._table(parent) for case, parent in families if parent]
        rng, mixing = np.random.default_rng(dice), np.linalg.cholesky(_correlation(changes, len(self._axes)))
        self._sizes = rng.random(DRAWS)
        self._errors = rng.standard_normal((DRAWS, len(self._axes))) @ mixing.T
        self._errors /= np.sqrt(rng.chisquare(FREEDOM, (DRAWS, 1)) / FREEDOM)

    def prospect(self, evidence: Evidence, parent: Case) -> Prospect:
        """Its chance is that of joining the front, and its gain is the margin by which it would."""
        front, plan = self._front, self._front.plan
        if len(evidence.further) < len(plan.further):
            return Prospect(WIN_IF_CHANGED, reach=plan.size)
        parent = parent if _is_by_instance(plan, parent) else front.members[0]
        seen = (terms(plan, evidence.scores), *(evidence.further[name] for name in plan.further))
        forecasts = [
            race.forecast(evidence.units, seen[axis], self._on(axis, parent))
            for axis, race in enumerate(self._races)
        ]
        own, *others = (forecast.effect for forecast in forecasts)
        shifts = np.column_stack(
            [each.draw(self._sizes, self._errors[:, n]) for n, each in enumerate(forecasts)]
        )
        start = front.signed(front.values(parent))
        if plan.aggregate == "geomean":
            shifts[:, 0] = start[0] * np.expm1(np.clip(plan.sign * shifts[:, 0], -100, 100))
        points = np.where(self._of_program, front.signed([each[0] for each in seen]), start + shifts)
        margins = front.margins(points)
        gains = margins[margins > 0]
        chance = (len(gains) + 0.1) / (DRAWS + 1)
        gain = float(gains.mean()) / self.slope if len(gains) else 0.0
        return Prospect(chance, own, gain=gain, further=tuple(others))

    def _on(self, axis: int, case: Case) -> Case:
        """The case with one objective's values in the place of its scores."""
        plan = self._front.plan
        values = case.unit_objectives[list(plan.further)[axis - 1]] if axis else terms(plan, case.unit_scores)
        return replace(case, unit_scores=tuple(map(float, values)))

    def _table(self, case: Case) -> Floats:
        """A row for each unit, and a signed column for each objective."""
        return self._front.signed(np.transpose([self._on(axis, case).unit_scores for axis in self._axes]))


def _is_by_instance(plan: Plan, case: Case) -> bool:
    return len(case.unit_objectives) == len(plan.further)


def _correlation(changes: Sequence[Floats], size: int) -> Floats:
    """Of the objectives, from one instance to another within an edit. Each edit counts alike."""
    total, count = PRIOR_EDITS * np.eye(size), PRIOR_EDITS
    for change in changes:
        centred = change - change.mean(axis=0)
        if (lengths := np.linalg.norm(centred, axis=0)).all():
            total, count = total + (centred / lengths).T @ (centred / lengths), count + 1
    return total / count
