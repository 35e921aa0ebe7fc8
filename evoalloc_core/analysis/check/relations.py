"""How a sequence of numbers bears on the seed's score: by arithmetic, by its trend, or by its name."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

from evoalloc_core.evaluation.sandbox.aggregates import aggregate

TOLERANCE = 1e-6
"""Relative. It allows for sums in single precision."""
LEAST_TREND = 5
_FORMULAS: dict[str, tuple[int, Callable[[float], float]]] = {
    "{}": (1, lambda x: x),
    "100 times {}": (1, lambda x: 100 * x),
    "a hundredth of {}": (1, lambda x: x / 100),
    "the root of {}": (1, math.sqrt),
    "minus {}": (-1, lambda x: -x),
    "minus the root of {}": (-1, lambda x: -math.sqrt(x)),
    "1 minus {}": (-1, lambda x: 1 - x),
    "1 over {}": (-1, lambda x: 1 / x),
    "1 / (1 + {})": (-1, lambda x: 1 / (1 + x)),
}
_LOWER = r"loss|err|mse|mae|cost|perplex|ppl|bpb|regret|residual|gap|dist|penalt|latenc|span|waste|length"
_HIGHER = (
    r"acc|score|reward|fitness|f1|auc|r2|return|precision|recall|correct|pass|win|hit|speedup|points|profit"
)


class Relation(NamedTuple):
    summary: str
    """`mean`, `sum`, `last`, `min` and so on."""
    sign: int
    """1 if the score rises with the numbers."""
    words: str
    """The score as a formula, with `{}` for the numbers."""


def relate(values: Sequence[float], score: float, passes: int = 0, rounding: float = 0.0) -> Relation | None:
    """The plainest formula that makes the score of the values, unless another says the opposite.

    `passes` is how many cases there were, if some gave no value. Each value may be off by `rounding`.
    """
    if is_regular(values) or score == 0:  # too many formulas would fit
        return None
    found = [
        Relation(summary, sign, formula.format(words))
        for formula, (sign, function) in _FORMULAS.items()
        for summary, words, value, weight in _summaries(values, passes or len(values))
        if _gives(function, value, rounding * weight, score)
        and (summary in ("mean", "sum") or is_monotone(values) or not _is_round(score, formula))
    ]
    if not found or any(each.summary == found[0].summary and each.sign != found[0].sign for each in found):
        return None
    return found[0]


def is_regular(values: Sequence[float]) -> bool:
    """Whether they are constant, or count up evenly as an index does."""
    return all(math.isclose(b - a, values[1] - values[0], abs_tol=1e-300) for a, b in pairwise(values))


def counts_up(values: Sequence[float]) -> bool:
    return is_regular(values) and values[0] != values[-1]


def is_monotone(values: Sequence[float]) -> bool:
    return all(a <= b for a, b in pairwise(values)) or all(a >= b for a, b in pairwise(values))


def trend(values: Sequence[float]) -> int:
    """1 if they plainly rise, -1 if they plainly fall, else 0. It goes by Kendall's tau."""
    some = values[:: max(1, len(values) // 100)]
    signs = [1 if b > a else -1 for n, a in enumerate(some) for b in some[n + 1 :] if a != b]
    plain = len(values) >= LEAST_TREND and len(set(some)) > 2 and abs(sum(signs)) >= 0.7 * len(signs)
    return (1 if sum(signs) > 0 else -1) if plain else 0


def better_by_name(name: str) -> int:
    """1 if the name is of something that is better when higher, -1 when lower, and 0 if it does not say."""
    words = re.findall(r"[a-z][a-z0-9]*", name.lower())
    said = (
        1 if re.match(_HIGHER, word) else -1 if re.search(_LOWER, word) else 0 for word in reversed(words)
    )
    return next(filter(None, said), 0)


def _summaries(values: Sequence[float], passes: int) -> Iterator[tuple[str, str, float, float]]:
    """Each with its words, and how many values' rounding it has."""
    total = sum(values)
    yield "mean", "the mean of {}", total / len(values), 1
    yield "mean", "the mean of {}", total / passes, 1
    yield "sum", "the sum of {}", total, len(values)
    yield "last", "the last value of {}", values[-1], 1
    if is_monotone(values):
        yield "last", f"the last value of {{}} over {passes}", values[-1] / passes, 1 / passes
    for name, words in {
        "geomean": "geometric mean",
        "min": "least",
        "max": "greatest",
        "median": "median",
    }.items():
        if name != "geomean" or min(values) > 0:
            yield name, f"the {words} of {{}}", aggregate(name, values), 1


def _gives(function: Callable[[float], float], value: float, rounding: float, score: float) -> bool:
    slack = TOLERANCE * abs(score)
    if _digits(score) >= 3 and score % 1:  # it may have been rounded
        slack = max(slack, 0.5 * 10.0 ** int(Decimal(repr(score)).as_tuple().exponent))
    with suppress(ArithmeticError, ValueError):
        low, high = sorted(function(value + error) for error in (-rounding, rounding))
        return low - slack <= score <= high + slack and high - low <= 0.05 * abs(score)
    return False


def _is_round(score: float, formula: str) -> bool:
    """Whether a single value could give this score by chance."""
    return score == 1 or (formula != "{}" and _digits(score) <= 2)


def _digits(score: float) -> int:
    return len(Decimal(repr(score)).normalize().as_tuple().digits)
