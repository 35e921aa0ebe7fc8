"""Warnings that a run gives its user, each once."""

import math
from collections.abc import Iterator

from evoalloc_core.evaluation.containment import gaps
from evoalloc_core.search.checkpoint import Checkpoint
from evoalloc_core.search.diversity import LENGTH
from evoalloc_core.search.search import Search
from evoalloc_core.settings.run import MAX_LAG

LONG_ENOUGH = 60
SLOW_GENERATION = 3
"""Seconds of evaluation."""
WELL_USED = 0.6


def warnings(search: Search, checkpoint: Checkpoint, *, final: bool) -> Iterator[tuple[str, str]]:
    """A topic and a text for each thing that is amiss."""
    ledger = checkpoint.ledger
    if not ledger.candidates and (missing := gaps(search.settings.sandbox)):
        yield (
            "sandbox",
            f"{' '.join(missing)} Set sandbox.required to make this an error.",
        )
    seed = search.history.get(checkpoint.seed_id)
    if seed and (absent := [m for m in search.settings.search.diversity if m not in (*seed.metrics, LENGTH)]):
        offered = ", ".join([*seed.metrics, LENGTH])
        yield (
            "diversity",
            f"search.diversity names {absent[0]}, which the seed does not report. It has: {offered}.",
        )
    yield from checkpoint.overhead.losses(ledger)
    if text := _idle_workers(search, checkpoint):
        yield "idle", text
    if ledger.fallbacks * 2 > ledger.decisions and (final or ledger.decisions >= 10):
        yield (
            "fallbacks",
            f"{ledger.fallbacks} of the allocator's first {ledger.decisions} decisions fell back to a full "
            f"evaluation, as {search.settings.allocator_model} gave no usable reply. Choose a stronger "
            "allocator.model, or --allocator learned.",
        )


def _idle_workers(search: Search, checkpoint: Checkpoint) -> str | None:
    """Judged on this sitting alone, as a resume may change the workers and the lag."""
    settings, workers, opened = search.settings, search.evaluations.workers.runner.capacity, search.opened
    elapsed, generations = search.meter.sitting_seconds, checkpoint.generation - max(0, opened.generation)
    evaluating = checkpoint.overhead.evaluating.seconds - opened.overhead.evaluating.seconds
    # Where evaluation is quick, the workers wait for our own bookkeeping, and no lag would fill them.
    slow = evaluating > SLOW_GENERATION * generations
    if not slow or elapsed < LONG_ENOUGH or generations < 3 * (settings.lag + 1) or settings.preset:
        return None
    busy = evaluating / (workers * elapsed)
    lag = min(MAX_LAG, math.ceil((settings.lag + 1) / busy) - 1)
    if busy > WELL_USED or lag <= settings.lag:
        return None
    return (
        f"The {workers} workers have been busy {busy:.0%} of the time. About --lag {lag} would fill them, "
        "though staler parents can gain less for each candidate. `evoalloc resume` takes it too."
    )
