"""What a full evaluation consists of, and what its parts cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean


@dataclass(frozen=True)
class Plan:
    """A full evaluation is `size` units. Unit u is repeat `u // instances` of instance `u % instances`."""

    instances: int = 1
    repeats: int = 1
    sign: int = 1
    """1 if higher scores are better, -1 if lower ones are."""

    @property
    def size(self) -> int:
        return self.instances * self.repeats

    @property
    def divisible(self) -> bool:
        """Whether there is such a thing as a partial evaluation."""
        return self.size > 1

    def work(self, units: Sequence[int]) -> float:
        return len(units) / self.size

    def score(self, scores: Sequence[float]) -> float:
        """The exact mean: a sum of floats overflows where a penalty is the largest float."""
        return float(mean(scores))

    def fixed_look(self, share: float) -> tuple[int, ...]:
        """One repeat of the first instances, never all of the evaluation."""
        return tuple(range(min(max(1, round(share * self.instances)), self.size - 1)))

    def beats(self, score: float | None, other: float | None) -> bool:
        """Better by more than rounding. Any score beats none."""
        if score is None or other is None:
            return score is not None
        return self.sign * (score - other) > 1e-12 * abs(other)
