"""Whether scores are noisy, and how much of a run's limits is then kept for the run-off."""

import math
from collections.abc import Sequence
from statistics import mean

from evoalloc_core.base.direction import FEW_ROUNDINGS, differ, scaled_difference
from evoalloc_core.evaluation.results import is_finite
from evoalloc_core.evaluation.trial import Opener, Trial
from evoalloc_core.search.checkpoint import Checkpoint
from evoalloc_core.search.search import Search

PROBE = 4
"""How many of the seed's instances are repeated."""
KEPT_SHARE, KEPT_LEAST, KEPT_MOST = 0.15, 6, 40
KEPT_TIMED = 4
"""The most for a timed run, whose full evaluations each have many rounds."""
LEAST_TOLERANCE, MOST_TOLERANCE = 0.05, 0.25
"""A few repeats miss a machine's drift, and one cold start would make everything a tie."""


def detect(seed: Trial, opener: Opener) -> tuple[bool, list[Trial]]:
    """Whether a seed that has a score gives another on a repeat, and any trial that it took to find out."""
    plan, scores = seed.plan, seed.evidence().scores
    if plan.timing:
        return True, []
    if plan.repeats > 1 and not plan.by_function:
        return any(_differ(score, scores[unit % plan.instances]) for unit, score in enumerate(scores)), []
    probe = Trial(seed.candidate_id, seed.generation, plan, rerun=1).run(opener, "seed", plan.sample(PROBE))
    again = probe.evidence()
    pairs = zip(again.units, again.scores, strict=True)
    return not probe.ran_through or any(_differ(score, scores[unit]) for unit, score in pairs), [probe]


def tolerances(seed: Trial, probes: Sequence[Trial]) -> tuple[float, ...]:
    """For each further objective, the share of its value that may be chance, from the seed's repeats."""
    plan, first = seed.plan, seed.results
    pairs = [(first[unit], again) for probe in probes for unit, again in probe.results.items()]
    pairs += [(first[unit % plan.instances], first[unit]) for unit in range(plan.instances, plan.size)]

    def share(name: str) -> float:
        values = [(a.metrics.get(name), b.metrics.get(name)) for a, b in pairs]
        known = [(a, b) for a, b in values if is_finite(a) and is_finite(b)]
        if not any(_differ(a, b) for a, b in known):
            return 0.0
        spread = math.hypot(*(scaled_difference(a, b) for a, b in known)) / math.sqrt(len(known))
        size = mean(scaled_difference(max(abs(a), abs(b)), 0) for a, b in known)
        error = spread / size / math.sqrt(1 if plan.staged else plan.size)
        return round(min(MOST_TOLERANCE, max(LEAST_TOLERANCE, 2 * error)), 2)

    return tuple(map(share, plan.further))


def evaluation_limit(search: Search) -> float | None:
    limits = (search.settings.budget, search.settings.full_evals)
    return min((limit for limit in limits if limit is not None), default=None)


def run_off_size(search: Search, base: Checkpoint) -> int:
    """The full evaluations kept for the run-off: a share of the limit or, after an extension, of that."""
    if not base.noisy:
        return 0
    limit, before = evaluation_limit(search), base.run_off and base.run_off.limit
    most = KEPT_TIMED if search.plan.timing else KEPT_MOST
    if limit is None:
        return min(most, max(KEPT_LEAST, int(KEPT_SHARE * base.ledger.work)))
    fresh = limit - before if before and limit > before else limit
    return int(min(most, max(KEPT_SHARE * fresh, min(KEPT_LEAST, fresh // 2))))


def nearly_reached(search: Search, base: Checkpoint) -> str | None:
    """A limit on time, or on what the solver uses, of which only the run-off's share is left."""
    spends_tokens = search.settings.solver.enabled
    return search.meter.reached(1 - KEPT_SHARE, spends_tokens=spends_tokens) if base.noisy else None


def _differ(one: float, other: float) -> bool:
    """A residual that should be 0 may round differently each time, without being noise."""
    return differ(one, other) and abs(one - other) > FEW_ROUNDINGS
