"""Whether scores are noisy, and how much of a run's limits is then kept from the search."""

import math
from contextlib import suppress
from dataclasses import replace

from evoalloc_core.evaluation.trial import Cut, Trial
from evoalloc_core.records.tables import Row
from evoalloc_core.search.checkpoint import Checkpoint
from evoalloc_core.search.search import Search

PROBE = 4
"""How many of the seed's instances are repeated."""
KEPT_SHARE, KEPT_LEAST, KEPT_MOST = 0.15, 6, 40


def detect(seed: Trial) -> tuple[bool, list[Row]]:
    """Whether a seed that has a score gives another on a repeat. One that has repeats needs no more."""
    plan, scores = seed.plan, seed.evidence().scores
    if plan.repeats > 1:
        return any(_differ(score, scores[unit % plan.instances]) for unit, score in enumerate(scores)), []
    count = 1 if plan.staged else min(PROBE, plan.size)
    probe = replace(seed, rerun=1, results={}, stretches=[])
    with suppress(Cut):
        probe.partial([n * plan.size // count for n in range(count)], "seed")
    again = probe.evidence()
    pairs = zip(again.units, again.scores, strict=True)
    return again.failed or any(_differ(score, scores[unit]) for unit, score in pairs), [*probe.rows()]


def evaluation_limit(search: Search) -> float | None:
    limits = (search.settings.budget, search.settings.full_evals)
    return min((limit for limit in limits if limit is not None), default=None)


def kept_for_final(search: Search, seen: Checkpoint) -> int:
    """Full evaluations: a share of the limit or, in a run that was extended, of the extension."""
    if not seen.noisy:
        return 0
    limit, before = evaluation_limit(search), seen.final and seen.final.limit
    if limit is None:
        return min(KEPT_MOST, max(KEPT_LEAST, int(KEPT_SHARE * seen.ledger.work)))
    fresh = limit - before if before and limit > before else limit
    return int(min(KEPT_MOST, max(KEPT_SHARE * fresh, min(KEPT_LEAST, fresh // 2))))


def nearly_reached(search: Search, seen: Checkpoint) -> str | None:
    """A limit on time, or on what the solver uses, of which only the run-off's share is left."""
    meter = search.meter
    used = {"max_time": (meter.seconds, meter.max_time)}
    if search.settings.solver.enabled:
        used |= {"max_tokens": (meter.tokens, meter.max_tokens), "max_cost": (meter.cost, meter.max_cost)}
    near = (name for name, (spent, limit) in used.items() if limit and spent >= (1 - KEPT_SHARE) * limit)
    return next(near, None) if seen.noisy else None


def _differ(one: float, other: float) -> bool:
    return not math.isclose(one, other, rel_tol=1e-9, abs_tol=1e-15)
