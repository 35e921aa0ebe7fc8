"""What a run reports of its winner and of its denials."""

import sys
from dataclasses import replace
from statistics import mean

from evoalloc_core.allocation.audit import audit
from evoalloc_core.records.tables import Run
from evoalloc_core.search.checkpoint import Checkpoint
from evoalloc_core.search.final import interval
from evoalloc_core.search.search import Search


def with_winner(run: Run, search: Search, latest: Checkpoint) -> Run:
    """After a run-off, the scores are those that played no part in choosing."""
    run = replace(
        run,
        noisy=latest.noisy,
        seed_score=search.score(latest.seed_id),
        best_id=latest.winner_id,
        best_score=search.score(latest.winner_id),
    )
    if not latest.verdict or not (own := latest.verdict.winner_scores):
        return run
    seeds = latest.verdict.seed_scores
    best_low, best_high = interval(own)
    gain_low, gain_high = interval([search.plan.sign * (a - b) for a, b in zip(own, seeds, strict=False)])
    return replace(
        run,
        seed_score=mean(seeds) if seeds else run.seed_score,
        best_score=mean(own),
        final_repeats=len(own),
        best_low=best_low,
        best_high=best_high,
        gain_low=gain_low,
        gain_high=gain_high,
    )


def with_audit(run: Run, search: Search, latest: Checkpoint) -> Run:
    """This reads every case, so it is for a run that has stopped."""
    hidden = audit(search.history.through(latest.generation).recent(sys.maxsize))
    if hidden is None:
        return run
    return replace(run, hidden_bests=hidden.estimate, hidden_low=hidden.low, hidden_high=hidden.high)
