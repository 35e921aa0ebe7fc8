"""The baseline that judges a candidate by its family."""

import math
from collections.abc import Iterator

from evoalloc_core.allocation.allocator import Allocator, Brief, Verdict
from evoalloc_core.evaluation.trial import Evidence
from evoalloc_core.records.tables import Case, Strategy

BAR = 0.5
DIRECT, SECOND_LEVEL = 1.0, 0.5


class LineageUcb(Allocator):
    """Evaluates when an upper bound on the family's chance to beat a parent reaches one half."""

    def decide(self, brief: Brief, evidence: Evidence, strategy: Strategy | None) -> Verdict:
        wins = losses = 1.0  # a uniform prior
        for relative, weight in self._relatives(brief):
            wins += weight * (relative.outcome in ("beat_parent", "new_best"))
            losses += weight * (relative.outcome in ("no_gain", "invalid"))
        mean = wins / (wins + losses)
        bound = mean + math.sqrt(mean * (1 - mean) / (wins + losses + 1))
        reason = f"By its relatives, its chance to beat its parent is {mean:.0%}, and at most {bound:.0%}."
        return Verdict("FULL_EVAL" if bound >= BAR else "DISCARD", reason)

    def _relatives(self, brief: Brief) -> Iterator[tuple[Case, float]]:
        """Its parent and siblings; then its grandparent, its parent's siblings and its siblings' children."""
        history = self.situation.history
        if (parent := history.get(brief.parent_id)) is None:
            return
        yield parent, DIRECT
        for sibling in history.children(parent.candidate_id):
            yield sibling, DIRECT
            yield from ((child, SECOND_LEVEL) for child in history.children(sibling.candidate_id))
        for elder in (*history.lineage(parent.parent_id, 1), *history.children(parent.parent_id)):
            if elder.candidate_id != parent.candidate_id:
                yield elder, SECOND_LEVEL
