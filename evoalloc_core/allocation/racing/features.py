"""A candidate's features: what is known before any evaluation, in words that a person can read."""

import math
from collections.abc import Sequence
from statistics import median

from evoalloc_core.allocation.allocator import Brief, Situation
from evoalloc_core.base.direction import scaled_difference
from evoalloc_core.records.tables import Case

WORD = "the edit touches "
MAX_WORDS = 8
BEST_PARENT = "its parent is the best program"
NEAR_PARENT = "its parent is close to the best"
FAR_PARENT = "its parent is well behind the best"
LOST_PARENT = "its parent has no known score"
REPEAT = "its text repeats an earlier program"
LINEAGE = {BEST_PARENT: 0.0, NEAR_PARENT: -0.5, FAR_PARENT: -1.0, LOST_PARENT: 0.0}
BELIEFS = LINEAGE | {REPEAT: -2.0}
"""What a feature adds to the log odds of a new best before a run has shown anything."""


class Features:
    """Describes a generation's candidates."""

    def __init__(self, situation: Situation, recent: Sequence[Case]) -> None:
        self._situation = situation
        gaps = [self._gap(case.parent_score) for case in recent[-50:]] if situation.best else []
        self._usual_gap = median([gap for gap in gaps if gap] or [math.inf])

    def of(self, brief: Brief) -> tuple[str, ...]:
        history = self._situation.history
        found = [self._lineage(history.get(brief.parent_id))]
        if brief.lines_changed:
            size = "small" if brief.lines_changed <= 4 else "medium" if brief.lines_changed <= 30 else "large"
            found.append(f"the edit is {size}")
        if siblings := [case.outcome for case in history.offspring(brief.parent_id)[-6:] if case.outcome]:
            gained = any(outcome in ("beat_parent", "new_best") for outcome in siblings)
            found.append("a recent sibling gained" if gained else "no recent sibling gained")
        if brief.operator:
            found.append(f"the operator is {brief.operator}")
        if brief.model:
            found.append(f"the model is {brief.model}")
        if brief.repeats:
            found.append(REPEAT)
        return (*found, *(f"{WORD}`{word}`" for word in brief.keywords[:MAX_WORDS]))

    def _lineage(self, parent: Case | None) -> str:
        if parent is None or parent.score is None:
            return LOST_PARENT
        if front := self._situation.front:  # every parent was on it
            return BEST_PARENT if parent.candidate_id in front else NEAR_PARENT
        gap = self._gap(parent.score)
        return BEST_PARENT if not gap else NEAR_PARENT if gap < self._usual_gap / 2 else FAR_PARENT

    def _gap(self, score: float | None) -> float:
        best = self._situation.best
        known = best.score if best else None
        return 0.0 if known is None or score is None else abs(scaled_difference(known, score))
