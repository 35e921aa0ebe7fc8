"""The estimate and the price together: whether a candidate is worth its next step."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

from evoalloc_core.allocation.allocator import Brief, Situation, Verdict
from evoalloc_core.allocation.racing.estimator import Estimate, Estimator
from evoalloc_core.allocation.racing.price import Price
from evoalloc_core.evaluation.trial import Evidence

AHEAD = 0.4
"""A candidate with this chance takes larger steps."""
FLOOR = 0.4
"""No denial is explored at less than this fraction of the exploration rate."""


@dataclass(frozen=True)
class Assessment:
    """A candidate, part of the way through its evaluation."""

    estimate: Estimate
    price: float
    value: float
    """What going on is expected to buy, over what it is expected to cost."""

    def noted_on(self, verdict: Verdict) -> Verdict:
        own = {
            "share": round(self.estimate.share, 4),
            "price": round(self.price, 4),
            "value": round(self.value, 3),
        }
        return replace(verdict, chance=self.estimate.chance, note={**self.estimate.note, **own})


class Racing:
    def __init__(self, situation: Situation) -> None:
        self._situation = situation
        self.estimator = Estimator(situation)
        self._price = Price.now(situation, self.estimator)

    def standing(self, brief: Brief, evidence: Evidence) -> Assessment:
        estimate = self.estimator.estimate(brief, evidence)
        return Assessment(estimate, self._price.at(estimate), self._price.value(estimate))

    def step(self, evidence: Evidence, standing: Assessment) -> tuple[int, ...]:
        """The units to run next. With racing off, one look of the fixed size."""
        situation, race = self._situation, self.estimator.race
        if situation.settings.racing:
            return race.step(evidence, ahead=standing.estimate.chance > AHEAD)
        return situation.plan.fixed_look(situation.settings.partial_share)

    def exploration_probability(self, denial: Verdict, rate: float) -> float:
        """About `rate` on average, and more where there is more doubt; `rate` alone if doubt has misled."""
        if denial.chance is None or not self._usual_doubt or not self.estimator.calibrated:
            return rate
        return min(1, rate * max(FLOOR, rate, min(4, math.sqrt(denial.chance) / self._usual_doubt)))

    @cached_property
    def _usual_doubt(self) -> float:
        denied = [case for case in self.estimator.estimated if case.probability < 1]
        return fmean(math.sqrt(case.chance or 0) for case in denied) if denied else 0
