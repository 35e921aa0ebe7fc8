"""The plain statistical baseline: a one-sided paired t-test against the best."""

import math
from collections.abc import Sequence

from evoalloc_core.allocation.allocator import Allocator, Brief, Verdict
from evoalloc_core.allocation.racing.means import terms
from evoalloc_core.allocation.racing.quantiles import cannot_win
from evoalloc_core.base.direction import differ, scaled_difference
from evoalloc_core.base.randomness import derive
from evoalloc_core.evaluation.sandbox.aggregates import QUANTILES
from evoalloc_core.evaluation.trial import Evidence
from evoalloc_core.records.tables import Strategy

LEVEL = 0.05
GROWTH = 1.15
"""Each step brings the results to this many times as many, and adds at least one."""
PRIOR_SHARE = 0.15
"""The variance of the differences starts from this share of that of the best's scores, with one degree of
freedom. So one large loss can stop a candidate, and two small ones that happen to be alike cannot."""


class PairedTest(Allocator):
    """Runs the instances in a random order, until the candidate is significantly worse than the best."""

    def decide(self, brief: Brief, evidence: Evidence, strategy: Strategy | None) -> Verdict:
        situation, plan, seen = self.situation, self.situation.plan, len(evidence.units)
        if evidence.failed:
            return Verdict.deny(evidence, "It failed.")
        if plan.has_stages or plan.steps == "curve" or not plan.divisible:
            return Verdict.grant(evidence, "There is no sample of instances to test it on.")
        if situation.best is None:
            return Verdict.grant(evidence, "There is no best to compare it with.")
        best = terms(plan, situation.best.unit_scores)
        leads = [
            plan.sign * scaled_difference(score, best[unit]) if differ(score, best[unit]) else 0.0
            for unit, score in zip(evidence.units, terms(plan, evidence.scores), strict=True)
        ]
        if plan.aggregate in QUANTILES:  # a mean says nothing of it, so only a certain loser is stopped
            p = float(not cannot_win(plan, situation.best, evidence))
        else:
            p = _p_value(leads, [scaled_difference(score, 0) for score in best])
        reason = f"After {seen} of {plan.size} runs, the test that it is worse than the best has p = {p:.2g}."
        if p < LEVEL:
            return Verdict.deny(evidence, reason)
        # Each candidate has its own order, so that no unlucky one misleads a whole run.
        order = plan.fixed_order(
            derive(situation.seed, situation.generation, brief.slot, "race").getrandbits(32)
        )
        step = order[seen : max(seen + 1, round(GROWTH * seen))]
        return Verdict("PARTIAL_EVAL", reason if seen else "Every candidate starts on one instance.", step)


def _p_value(leads: Sequence[float], best: Sequence[float]) -> float:
    """Against a mean lead of at least 0. Ties alone are no evidence."""
    from scipy.special import stdtr  # slow to import, and only this allocator needs it

    if not any(leads):
        return 1.0
    count, lead = len(leads), math.fsum(each / len(leads) for each in leads)
    prior = _spread(best) * math.sqrt(PRIOR_SHARE / max(1, len(best) - 1))
    freedom = count if prior else count - 1
    if not freedom:
        return 1.0
    error = math.hypot(_spread(leads), prior) / math.sqrt(freedom * count)
    return float(stdtr(freedom, lead / error)) if error else float(lead > 0)


def _spread(values: Sequence[float]) -> float:
    """The root of the summed squared deviations from the mean, without overflow."""
    shifted = [value - values[0] for value in values]
    mean = math.fsum(value / len(values) for value in shifted)
    return math.hypot(*(value - mean for value in shifted))
