"""Whether the evaluator runs the program that it is given, as seen from the score of a broken one."""

from collections.abc import Callable, Sequence
from statistics import fmean

from evoalloc_core.base.direction import differ
from evoalloc_core.programs import blocks

SPREADS = 3
"""Noisy scores are told apart if they differ by this many times the range of one program's repeats..."""
LEAST_GAP = 0.01
"""...and by this share of the seed's score."""
FAR_QUICKER = 10
"""A run time is noisy in proportion to itself, so one this many times shorter is told apart in any case."""
_NONSENSE = ")( this line is broken on purpose\n"


def wrecked(seed: str) -> str:
    return blocks.splice(seed, [_NONSENSE] * len(blocks.editable(seed)))


def is_ignored(
    seed: str, known: Sequence[float], score_of: Callable[[str], float | None], *, noisy: bool
) -> bool:
    """Whether a broken program scores within noise of the seed, whose `known` scores are by `score_of`."""
    if (broken := score_of(wrecked(seed))) is None:
        return False
    if not all(differ(broken, score) for score in known):
        return True
    # A penalty is the same each time. The seed's noise shows only where something like the seed is run.
    if not noisy or (again := score_of(wrecked(seed))) is None or not differ(broken, again):
        return False
    repeats = [score for score in (score_of(seed) for _ in range(3 - len(known))) if score is not None]
    scores = [*known, *repeats]
    if FAR_QUICKER * max(abs(broken), abs(again)) < min(scores):
        return False
    spread = max(max(scores) - min(scores), abs(broken - again))
    return abs(fmean([broken, again]) - fmean(scores)) <= max(SPREADS * spread, LEAST_GAP * abs(scores[0]))
