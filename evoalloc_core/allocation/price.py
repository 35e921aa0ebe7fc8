"""One price on work, in new bests for each unit: evaluate while the chance of one is worth the work."""

from collections.abc import Sequence
from dataclasses import dataclass

from evoalloc_core.allocation.allocator import Situation
from evoalloc_core.allocation.estimate.estimator import Estimate
from evoalloc_core.budget import Budget
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.records import Case

BASE = 0.16
"""The price while work is not what limits the run."""
CAUTION = 0.03
"""Without paired results the estimate is poor, so the base price applies at this fraction."""
SCARCE = 1.0
"""When only work limits the run, the price is this multiple of what a unit has lately bought."""
LATELY = 80


@dataclass(frozen=True)
class Price:
    plan: Plan
    paced: float
    """The price that the budget left calls for."""

    @classmethod
    def now(cls, situation: Situation, recent: Sequence[Case]) -> "Price":
        cases = recent[-LATELY:]
        work = sum(case.work for case in cases)
        bought = sum(case.outcome == "new_best" for case in cases)
        scarcity = _scarcity(situation.budget, (work + 1) / (len(cases) + 1))
        return cls(situation.plan, SCARCE * scarcity * (bought + 0.5) / (work + 5))

    def at(self, estimate: Estimate) -> float:
        paired = estimate.share > 0 and not self.plan.staged
        return max(self.paced, BASE if paired else BASE * CAUTION)

    def value(self, estimate: Estimate) -> float:
        """What going on is expected to buy, as a multiple of what it is expected to cost."""
        chance, left = estimate.chance, 1 - estimate.share
        # A winner is run to the end. A loser shows itself after about as much again as it has had.
        to_lose = left if self.plan.staged else min(left, max(0.02, 1 / self.plan.size) + estimate.share)
        return chance / (self.at(estimate) * max(1e-9, chance * left + (1 - chance) * to_lose))


def _scarcity(budget: Budget, work_each: float) -> float:
    """From 0, if the work left would last all the candidates left at this rate, toward 1."""
    limits = ((budget.work, budget.spent.work), (budget.full_evals, budget.spent.full_evals))
    left = [limit - spent for limit, spent in limits if limit is not None]
    if not left:
        return 0
    if budget.candidates is None:
        return 1
    return max(0, 1 - min(left) / max(1, budget.candidates - budget.spent.candidates) / work_each)


def surplus(cases: Sequence[Case], bar: float) -> float:
    """New bests, less the price of the work, had these cases needed `bar` times their cost to go on.

    Only known outcomes count, and an explored one for all those that it stands for. One that is taken past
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
