"""The order in which the baselines that take partial looks run the units."""

from evoalloc_core.allocation.allocator import Situation
from evoalloc_core.base.randomness import derive


def fixed_order(situation: Situation) -> tuple[int, ...]:
    """The same all run long. Instances are shuffled, since the first of a sorted list are a poor sample."""
    plan = situation.plan
    if plan.staged:
        return tuple(range(plan.size))
    instances = derive(situation.seed, 0, 0, "order").sample(range(plan.instances), plan.instances)
    return tuple(repeat * plan.instances + each for repeat in range(plan.repeats) for each in instances)
