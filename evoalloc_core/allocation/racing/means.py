"""Scores that rise and fall with a mean: of instances, of their logarithms, or of the cases among steps."""

import math
import sys
from collections.abc import Sequence
from dataclasses import replace

from evoalloc_core.allocation.proof import Agreement
from evoalloc_core.allocation.racing.edits import Edits
from evoalloc_core.allocation.racing.instances import InstanceRace
from evoalloc_core.allocation.racing.race import Families, Prospect
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.trial import Evidence
from evoalloc_core.records.tables import Case

WIN_FROM_A_TIE = 0.3
"""The least chance of a candidate that is level in its steps, where such programs have differed in score."""


def terms(plan: Plan, scores: Sequence[float]) -> tuple[float, ...]:
    """What the mean is of. The result that follows the steps is no part of it."""
    scores = scores[: plan.size - bool(plan.steps)]
    if plan.aggregate == "geomean":
        return tuple(math.log(max(score, sys.float_info.min)) for score in scores)
    return tuple(scores)


class MeanRace:
    """An `InstanceRace` on the terms of the mean. `steps` says how closely the score follows that."""

    def __init__(
        self, plan: Plan, best: Case, families: Families, edits: Edits, steps: Agreement | None, *dice: int
    ) -> None:
        self._plan, self._steps = plan, steps
        per_term = abs(plan.score(best.unit_scores[: len(terms(plan, best.unit_scores))])) or 1.0
        per_term = per_term if plan.aggregate == "geomean" else 1.0
        self.slope = per_term * (steps.slope if steps else 1.0)
        """The score that a unit of the mean is worth."""
        self._race = InstanceRace(
            Plan(plan.size - 1, sign=plan.sign) if steps else plan,
            self._case(best),
            [(self._case(case), parent and self._case(parent)) for case, parent in families],
            edits,
            *dice,
            doubt=steps.doubt / per_term if steps else 0.0,
            bounded=not plan.by_function,
        )
        self.order: Sequence[int] = range(plan.size - 1) if steps else self._race.order

    def prospect(self, evidence: Evidence, parent: Case) -> Prospect:
        rivals = tuple(terms(self._plan, each) for each in evidence.rivals)
        evidence = replace(evidence, scores=terms(self._plan, evidence.scores), rivals=rivals)
        prospect = self._race.prospect(evidence, self._case(parent))
        if self._steps and not self._steps.ties_decide and prospect.gain is None:
            return Prospect(max(WIN_FROM_A_TIE, prospect.chance), prospect.effect, reach=self._plan.size)
        return prospect

    def _case(self, case: Case) -> Case:
        return replace(case, unit_scores=terms(self._plan, case.unit_scores))
