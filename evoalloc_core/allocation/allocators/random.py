"""The baseline that knows nothing."""

from evoalloc_core.allocation.allocator import Allocator, Brief, Verdict
from evoalloc_core.base.randomness import derive
from evoalloc_core.evaluation.trial import Evidence
from evoalloc_core.records.tables import Strategy

DISCARD_RATE = 0.5


class Random(Allocator):
    """After warm-up, a coin decides."""

    warms_up = True

    def decide(self, brief: Brief, evidence: Evidence, strategy: Strategy | None) -> Verdict:
        coin = derive(self.situation.seed, self.situation.generation, brief.slot, "discard").random()
        if coin < DISCARD_RATE:
            return Verdict("DISCARD", "It lost the toss.")
        return Verdict("FULL_EVAL", "It won the toss.")
