"""What a generation's proposals gained and cost, on a scale that suits any problem."""

import math
import sys
from collections.abc import Sequence

from evoalloc_core.budget import Ledger
from evoalloc_core.proposing.returns import Yield
from evoalloc_core.records import Case

LARGEST_GAIN = 4
"""In typical gains. The step up from a penalty must not decide the rest of the run."""
LARGEST_WEIGHT = 5
SCALE_STEP = 0.1


def rescaled(scale: float | None, cases: Sequence[Case]) -> float | None:
    """The logarithm of a typical recent gain."""
    for size in (size for size in map(_log_gain, cases) if size is not None):
        # A leap is forgotten at once, as the gains after it would otherwise count for nothing.
        scale = size if scale is None else min(scale + SCALE_STEP * (size - scale), size + math.log(100))
    return scale


def yield_of(case: Case | None, bill: Ledger, scale: float | None) -> Yield:
    """A proposal with no case was screened out, so it is known to have gained nothing."""
    gain, weight = 0.0, 1.0
    if case and case.outcome is None:
        weight = 0.0
    elif case:
        weight = 1 / max(case.probability, 1 / LARGEST_WEIGHT)
        if (size := _log_gain(case)) is not None and scale is not None:
            gain = math.exp(min(size - scale, math.log(LARGEST_GAIN)))
    return Yield(gain, weight, bill.tokens, None if bill.unpriced else bill.cost)


def _log_gain(case: Case) -> float | None:
    """Over the best, not the parent: a weak model can go on improving weak parents for ever."""
    if case.outcome != "new_best" or case.score is None or case.best_score is None:
        return None
    return math.log(min(abs(case.score - case.best_score), sys.float_info.max))
