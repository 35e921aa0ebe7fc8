"""The fully evaluated programs that can become parents."""

import math
import random
from collections.abc import Sequence
from statistics import median

from evoalloc_core.allocation.cases import History
from evoalloc_core.records import Case

SELECTION_PRESSURE = 10


def merit(case: Case, sign: int) -> float:
    """A score for which higher is better. A failure is never ranked."""
    if case.score is None:
        raise ValueError(f"{case.candidate_id} has no score")
    return sign * case.score


def admit(members: Sequence[Case], size: int, sign: int) -> list[Case]:
    """The best `size` of the members, which come oldest first.

    Of programs that score alike on every instance, only the first and the latest stay: neutral edits may
    drift, but cannot crowd out the rest.
    """
    twins: dict[tuple[float, ...], list[Case]] = {}
    for case in members:
        group = twins.setdefault(case.unit_scores, [])
        group[1:] = [case]
    kept = [case for group in twins.values() for case in group]
    return sorted(kept, key=lambda case: -merit(case, sign))[:size]


def choose_parent(members: Sequence[Case], history: History, sign: int, rng: random.Random) -> Case:
    """Weighted by score, and by how little each was tried."""
    # Only ratios matter below. Scaled down, even the largest floats cannot overflow.
    merits = [merit(case, sign) / 32 for case in members]
    middle = median(merits)
    spread = median(abs(value - middle) for value in merits) or (max(merits) - min(merits)) or 1.0
    weights = [
        _sigmoid(SELECTION_PRESSURE * (value - middle) / spread)
        / (1 + len(history.children(case.candidate_id)))
        for case, value in zip(members, merits, strict=True)
    ]
    return rng.choices(members, weights)[0]


def _sigmoid(x: float) -> float:
    return (1 + math.tanh(x / 2)) / 2
