"""Warnings that a run gives its user, each once."""

from collections.abc import Iterator

from evoalloc_core.evaluation.containment import gaps
from evoalloc_core.search.checkpoint import Checkpoint
from evoalloc_core.search.diversity import LENGTH
from evoalloc_core.search.search import Search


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
    if ledger.fallbacks * 2 > ledger.decisions and (final or ledger.decisions >= 10):
        yield (
            "fallbacks",
            f"{ledger.fallbacks} of the allocator's first {ledger.decisions} decisions fell back to a full "
            f"evaluation, as {search.settings.allocator_model} gave no usable reply. Choose a stronger "
            "allocator.model, or --allocator learned.",
        )
