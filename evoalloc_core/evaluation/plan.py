"""What a full evaluation consists of, and what its parts cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import fsum
from statistics import mean

from evoalloc_core.base.direction import exceeds
from evoalloc_core.base.randomness import derive


@dataclass(frozen=True)
class Plan:
    """A full evaluation is `size` units. Unit u is repeat `u // instances` of instance `u % instances`."""

    instances: int = 1
    repeats: int = 1
    sign: int = 1
    """1 if higher scores are better, -1 if lower ones are."""
    stage_work: tuple[float, ...] = ()
    """What each stage costs, in any unit. With these, the units are stages, which run only in order."""
    look_size: int | None = None
    """How many instances a look, a partial evaluation of fixed size, takes, whatever its share."""

    @property
    def staged(self) -> bool:
        return bool(self.stage_work)

    @property
    def size(self) -> int:
        return self.instances * self.repeats

    @property
    def divisible(self) -> bool:
        """Whether there is such a thing as a partial evaluation."""
        return self.size > 1

    def work(self, units: Sequence[int]) -> float:
        if self.staged:
            return fsum(self.stage_work[unit] for unit in units) / fsum(self.stage_work)
        return len(units) / self.size

    def score(self, scores: Sequence[float]) -> float:
        """The last stage's, or the exact mean: a sum overflows where a penalty is the largest float."""
        return scores[-1] if self.staged else float(mean(scores))

    def fixed_look(self, share: float) -> tuple[int, ...]:
        """The first stage, or one repeat of the first instances, never all of the evaluation."""
        if self.staged:
            return (0,)
        wanted = self.look_size or max(1, round(share * self.instances))
        return tuple(range(min(wanted, self.instances, self.size - 1)))

    def fixed_order(self, seed: int) -> tuple[int, ...]:
        """The units, with instances shuffled by the seed: the first of a sorted list are a poor sample."""
        if self.staged:
            return tuple(range(self.size))
        instances = derive(seed, 0, 0, "order").sample(range(self.instances), self.instances)
        return tuple(repeat * self.instances + each for repeat in range(self.repeats) for each in instances)

    def beats(self, score: float | None, other: float | None) -> bool:
        """Better by more than rounding. Any score beats none."""
        if score is None or other is None:
            return score is not None
        return exceeds(self.sign * score, self.sign * other)
