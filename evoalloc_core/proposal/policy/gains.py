"""What a generation's proposals gained and cost, on a scale that suits any problem."""

import math
import sys
from collections.abc import Sequence

from evoalloc_core.budget.ledger import Ledger
from evoalloc_core.proposal.policy.returns import Yield
from evoalloc_core.records.tables import Case

LARGEST_GAIN = 4
"""In typical gains. The step up from a penalty must not decide the rest of the run."""
REACH = 5
"""A gain that ends this many typical gains behind the best counts for 1/e."""
LARGEST_WEIGHT = 5
SCALE_STEP = 0.1


def rescaled(scale: float | None, cases: Sequence[Case]) -> float | None:
    """The logarithm of a typical recent gain."""
    for size in (size for size in map(_log_gain, cases) if size is not None):
        # A leap is forgotten at once, as the gains after it would otherwise count for nothing.
        scale = size if scale is None else min(scale + SCALE_STEP * (size - scale), size + math.log(100))
    return scale


def yield_of(case: Case | None, bill: Ledger, scale: float | None, evaluation: float = 0.0) -> Yield:
    """A proposal with no case was screened out, so it is known to have gained nothing."""
    gain, weight = 0.0, 1.0
    if case and case.outcome is None:
        weight = 0.0
    elif case:
        weight = 1 / max(case.probability, 1 / LARGEST_WEIGHT)
        if (size := _log_gain(case)) is not None and scale is not None:
            gain = math.exp(min(size - scale, math.log(LARGEST_GAIN))) * _closeness(case, scale)
    return Yield(gain, weight, bill, evaluation)


def _log_gain(case: Case) -> float | None:
    """Over the parent, as new bests are too rare to learn from in a short run. With a front, beyond that."""
    if case.margin is not None:
        return _log_distance(case.margin, 0) if case.margin > 0 else None
    start = case.best_score if case.parent_score is None else case.parent_score
    if case.outcome not in ("beat_parent", "new_best") or case.score is None or start is None:
        return None
    return _log_distance(case.score, start) if case.score != start else None


def _closeness(case: Case, scale: float) -> float:
    """From 1 at the best towards 0: a weak model can go on improving weak parents for ever."""
    if case.outcome == "new_best" or case.score is None or case.best_score is None:
        return 1.0
    behind = _log_distance(case.score, case.best_score) - scale
    return math.exp(-math.exp(min(behind, math.log(100 * REACH))) / REACH)


def _log_distance(one: float, other: float) -> float:
    return math.log(min(max(abs(one - other), math.ulp(0)), sys.float_info.max))
