"""A race on stages, which run in order and have a scale each."""

from collections.abc import Sequence
from statistics import median

from evoalloc_core.base.direction import scaled_difference
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.trial import Evidence
from evoalloc_core.records.tables import Case

MAX_LEAD = 2
"""In usual gaps. Each is worth 2 in log odds."""


def stage_lead(plan: Plan, best: Case, cases: Sequence[Case], evidence: Evidence) -> float:
    """What the last stage adds to the log odds of a new best: its gap to the best, against the usual gap."""
    stage = len(evidence.units) - 1
    level = best.unit_scores[stage]
    gap = plan.sign * scaled_difference(evidence.scores[stage], level)
    reached = (case.unit_scores[stage] for case in cases if len(case.unit_scores) > stage)
    earlier = (abs(scaled_difference(score, level)) for score in reached)
    usual = median([size for size in (*earlier, abs(gap)) if size] or [1])
    return 2 * max(-MAX_LEAD, min(MAX_LEAD, gap / usual))
