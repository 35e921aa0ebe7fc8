"""When stopping a candidate early can save nothing."""

from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.planning import JITTER
from evoalloc_core.settings.run import Settings

LATE = 0.9
"""The share of an evaluation's time after which a first decision comes too late."""
OVERHEAD_SECONDS = 0.05
"""Less than EvoAlloc's own work for a candidate takes."""
PROPOSAL_SECONDS = 1.0
"""Less than a model takes to write a program."""
LEAST_IDLE_SECONDS = 0.05
"""A loop that seems only to add up results must take this long, to count as where the time goes."""


def comes_late(first: float, total: float) -> bool:
    """Whether nearly all the seconds of an evaluation are gone by those of its first step."""
    return first > JITTER and first > LATE * total


def late_start(plan: Plan, first: float, total: float) -> str | None:
    if not (plan.staged and comes_late(first, total)):
        return None
    where = "is gone by the first step" if plan.steps else "goes to the first stage"
    return f"{first / total:.0%} of an evaluation's time {where}, so little is saved by stopping there"


def too_quick(settings: Settings, seconds: float) -> str | None:
    if settings.solver.enabled:  # evaluation costs tokens, however quick
        return None
    least, other = (
        (PROPOSAL_SECONDS, "a model needs to write a candidate")
        if settings.proposers
        else (OVERHEAD_SECONDS, "EvoAlloc's own work for a candidate")
    )
    if seconds >= least:
        return None
    return f"an evaluation as quick as the seed's, {seconds:.2g} s, takes less time than {other}"
