"""The outcome of a noisy run's run-off, and the statistics behind its intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean


@dataclass(frozen=True)
class RunOffResult:
    generation: int
    """The last one before it. Once there is a later one, the winner is only a leader."""
    winner_id: str
    winner_scores: tuple[float, ...]
    """From repeats that played no part in choosing it."""
    seed_scores: tuple[float, ...]
    """The seed's, on the same repeats."""
    failed: tuple[str, ...]
    """Every leader that has failed on a repeat, in this run-off or an earlier one."""
    next_rerun: int
    """The first rerun that no program has had."""
    limit: float | None
    """The run's limit on evaluation at the time."""
    cut: bool
    """Whether a limit on time, tokens or money ended it early."""


def interval(values: Sequence[float]) -> tuple[float, float] | tuple[None, None]:
    """A 90% interval for the mean. One value gives none, nor do values too large to subtract."""
    if len(values) < 2 or not all(map(math.isfinite, values)):
        return None, None
    from scipy.special import stdtrit  # slow to import, and only noisy runs need it

    count, middle = len(values), mean(values)
    error = math.hypot(*(value - middle for value in values)) / math.sqrt(count * (count - 1))
    margin = float(stdtrit(count - 1, 0.95)) * error
    return (middle - margin, middle + margin) if math.isfinite(abs(middle) + margin) else (None, None)
