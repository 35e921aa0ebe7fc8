"""A race on learning curves: from a candidate's points so far, the chance that it ends above the best."""

import math
from collections.abc import Sequence

import numpy as np

from evoalloc_core.allocation.racing.race import Families, Prospect
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.trial import Evidence
from evoalloc_core.records.tables import Case


class CurveRace:
    """A candidate is expected to gain as much from here on as the finished curves did, give or take."""

    def __init__(self, plan: Plan, best: Case, families: Families) -> None:
        finished = {case.candidate_id: case.unit_scores for case in (best, *(case for case, _ in families))}
        self._sign, self.slope = plan.sign, 1.0
        self._curves = plan.sign * np.clip(list(finished.values()), -1e100, 1e100)[:, :-1]
        self.order: Sequence[int] = range(plan.size - 1)

    def prospect(self, evidence: Evidence, parent: Case) -> Prospect:
        step, best = len(evidence.units) - 1, self._curves[0]
        rises = self._curves[:, -1] - self._curves[:, step]
        spread = math.sqrt((np.var(rises) * len(rises) + rises[0] ** 2) / len(rises)) or 1e-100
        lead = self._sign * evidence.scores[step] + float(rises.mean()) - best[-1]
        return Prospect(max(1e-9, math.erfc(-lead / spread / math.sqrt(2)) / 2), gain=spread)
