"""The reference that allocates nothing."""

from evoalloc_core.allocation.allocator import Allocator, Brief, Verdict
from evoalloc_core.evaluation.trial import Evidence
from evoalloc_core.records.tables import Strategy


class Full(Allocator):
    """Evaluates everything that passes the screen."""

    def decide(self, brief: Brief, evidence: Evidence, strategy: Strategy | None) -> Verdict:
        return Verdict("FULL_EVAL", "Every candidate is evaluated in full.")
