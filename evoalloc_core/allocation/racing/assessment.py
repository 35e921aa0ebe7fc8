"""Whether a candidate is worth its next step: its chance of a new best, against the price of the work."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

from evoalloc_core.allocation.allocator import Brief, Situation, Verdict
from evoalloc_core.allocation.racing.estimator import Estimate, Estimator, features_of
from evoalloc_core.allocation.racing.logistic import sigmoid
from evoalloc_core.budget.limits import Budget
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.trial import Evidence
from evoalloc_core.records.tables import Case
from evoalloc_core.settings.run import CANDIDATES_PER_UNIT

BASE = 0.16
"""The price, in new bests for a full evaluation, while work is not what limits the run."""
CAUTION = 0.03
"""Without paired results the estimate is poor, so the base price applies at this fraction."""
MIN_RANKED = 8
LATELY = 80


@dataclass(frozen=True)
class Price:
    """What a full evaluation must be expected to buy, in new bests."""

    plan: Plan
    paced: float
    """The price that the budget left calls for."""

    @classmethod
    def now(cls, situation: Situation, estimator: Estimator) -> "Price":
        allowance, cases = _allowance(situation.budget), estimator.recent[-LATELY:]
        if situation.plan.divisible:
            # As work grows scarcer than candidates, the price rises to what work has lately bought.
            work, bought = sum(case.work for case in cases), sum(case.outcome == "new_best" for case in cases)
            scarcity = max(0, 1 - allowance * (len(cases) + 1) / (work + 1))
            return cls(situation.plan, scarcity * (bought + 0.5) / (work + 5))
        # It is all or nothing, so the price is the chance that only the best few of recent candidates had.
        # Their share is the root of the allowance: proposals cost something too, and the ranking is poor.
        priors = sorted(estimator.prior(features_of(case)) for case in estimator.estimated[-LATELY:])
        if allowance >= 1 or len(priors) < MIN_RANKED:
            return cls(situation.plan, 0)
        return cls(
            situation.plan, sigmoid(priors[int((len(priors) - 1) * (1 - math.sqrt(allowance)))] - 1e-6)
        )

    def at(self, estimate: Estimate) -> float:
        if estimate.share and not self.plan.staged:
            return max(self.paced, BASE)
        first_look = self.plan.divisible and not estimate.share
        return max(0 if first_look else self.paced, BASE * CAUTION)

    def value(self, estimate: Estimate) -> float:
        """What going on is expected to buy, as a multiple of what it is expected to cost."""
        chance, left = estimate.chance, 1 - estimate.share
        # A winner is run to the end. A loser shows itself after about as much again as it has had,
        # and as a rule before the end.
        to_lose = (
            left if self.plan.staged else min(0.9 * left, max(0.02, 1 / self.plan.size) + estimate.share)
        )
        return chance / (self.at(estimate) * max(1e-9, chance * left + (1 - chance) * to_lose))


def _allowance(budget: Budget) -> float:
    """The work that is left for each candidate that is left."""
    limits = ((budget.work, budget.spent.work), (budget.full_evals, budget.spent.full_evals))
    left = min((limit - spent for limit, spent in limits if limit is not None), default=math.inf)
    if budget.candidates is None:
        return 1 / CANDIDATES_PER_UNIT if math.isfinite(left) else left
    return max(0, left) / max(1, budget.candidates - budget.spent.candidates)


def surplus(cases: Sequence[Case], bar: float) -> float:
    """New bests found less the price of the work, if these cases had been decided with this `bar`.

    Only known outcomes count, and an explored one is weighted by 1 / its probability. One taken past
    the step where it was really stopped is charged a full evaluation.
    """
    total = 0.0
    for case in cases:
        steps = [step for step in case.notes.get("steps", ()) if "value" in step]
        if not steps or not case.cause:
            continue
        stop = next((step["share"] for step in steps if step["value"] < bar), None)
        gained = stop is None and case.outcome == "new_best"
        total += (gained - steps[-1]["price"] * (1 if stop is None else stop)) / case.probability
    return total


AHEAD = 0.4
"""A candidate with this chance takes larger steps."""
FLOOR = 0.4
"""No denial is explored at less than this fraction of the exploration rate."""


@dataclass(frozen=True)
class Assessment:
    """Whether a candidate is worth its next step of evaluation."""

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
    """One generation's races against the best: `assess` values the next step, and `step` gives its units."""

    def __init__(self, situation: Situation) -> None:
        self._situation = situation
        self.estimator = Estimator(situation)
        self._price = Price.now(situation, self.estimator)

    def assess(self, brief: Brief, evidence: Evidence) -> Assessment:
        estimate = self.estimator.estimate(brief, evidence)
        return Assessment(estimate, self._price.at(estimate), self._price.value(estimate))

    def step(self, evidence: Evidence, assessment: Assessment) -> tuple[int, ...]:
        """The units to run next. With racing off, one look of the fixed size."""
        situation, race = self._situation, self.estimator.race
        if situation.settings.racing:
            return race.step(evidence, ahead=assessment.estimate.chance > AHEAD)
        return situation.plan.fixed_look(situation.settings.partial_share)

    def exploration_probability(self, denial: Verdict, rate: float) -> float:
        """`rate` on average, and more for a higher chance. Just `rate` if the chances have proved wrong."""
        if denial.chance is None or not self._usual_doubt or not self.estimator.calibrated:
            return rate
        return min(1, rate * max(FLOOR, rate, min(4, math.sqrt(denial.chance) / self._usual_doubt)))

    @cached_property
    def _usual_doubt(self) -> float:
        denied = [case for case in self.estimator.estimated if case.probability < 1]
        return fmean(math.sqrt(case.chance or 0) for case in denied) if denied else 0
