"""What a full evaluation consists of, and what its parts cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import fsum
from statistics import median

from evoalloc_core.base.direction import exceeds
from evoalloc_core.base.randomness import derive
from evoalloc_core.evaluation.sandbox import aggregates
from evoalloc_core.settings.evaluation import StepKind
from evoalloc_core.settings.objectives import Constraint


@dataclass(frozen=True)
class Plan:
    """A full evaluation is `size` units. Unit u is repeat `u // instances` of instance `u % instances`."""

    instances: int = 1
    repeats: int = 1
    sign: int = 1
    """1 if higher scores are better, -1 if lower ones are."""
    stage_work: tuple[float, ...] = ()
    """What each stage costs, in any unit. With these, units are stages or steps, and run only in order."""
    look_size: int | None = None
    """How many instances a look, a partial evaluation of fixed size, takes, whatever its share."""
    steps: StepKind | None = None
    """With this, the units are the steps of one call of the evaluator, but for the last: its result."""
    aggregate: str = "mean"
    """How instances, or cases, become a score. A function's value is shared out so as to be their mean."""
    seconds: tuple[float, ...] = ()
    """How long each instance takes against the others, if they are known to differ."""
    timing: bool = False
    """Whether each unit is a round beside the best program, so that an instance's score is their median."""
    objective: str | None = None
    """The score's name, if the settings give one."""
    further: Mapping[str, int] = field(default_factory=dict, hash=False)
    """The objectives besides the score: each metric's name, and its sign."""
    constraints: tuple[Constraint, ...] = ()

    @property
    def staged(self) -> bool:
        """Whether the units run only in order."""
        return bool(self.stage_work)

    @property
    def has_stages(self) -> bool:
        """Whether the units are stages, whose scores have a scale each."""
        return self.staged and not self.steps

    @property
    def by_function(self) -> bool:
        """Whether a function of the evaluator's aggregates the instances."""
        return self.aggregate not in aggregates.NAMES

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
        """The aggregate of instances or cases, or else the last of what runs in order."""
        whole = len(scores) == self.size
        if self.staged and (whole or self.steps != "cases"):
            return scores[-1]
        if self.timing and whole:
            medians = [median(scores[i :: self.instances]) for i in range(self.instances)]
            return aggregates.aggregate(self.aggregate, medians)
        if self.aggregate == "mean" or self.by_function:
            return aggregates.aggregate("mean", scores)
        if whole and self.repeats > 1:
            scores = [
                aggregates.aggregate("mean", scores[i :: self.instances]) for i in range(self.instances)
            ]
        return aggregates.aggregate(self.aggregate, scores)

    def sample(self, count: int) -> list[int]:
        """About this many units, spread evenly, on which two trials can be compared. It may take them all."""
        count = self.size if self.staged or self.by_function else min(count, self.size)
        return [number * self.size // count for number in range(count)]

    def fixed_look(self, share: float) -> tuple[int, ...]:
        """The first stage, or one repeat of the first instances or steps, never all of the evaluation."""
        if self.has_stages:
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
