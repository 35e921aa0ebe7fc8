"""Random numbers for constants: steps of many sizes, written with few digits."""

import math
import random

_STEPS = (0.01, 0.03, 0.1, 0.3, 0.3, 1.0)


def nudge_integer(value: int, rng: random.Random) -> int:
    """A nearby integer. A positive one stays positive, since it may be a size or a divisor."""
    step = 1 + rng.randrange(1 + abs(value) // rng.choice((2, 10, 100)))
    return value + step if 0 <= value <= step or rng.random() < 0.5 else value - step


def nudge_real(value: float, rng: random.Random) -> float:
    """A number from about 1% to a few times away, now and then of the other sign."""
    step = rng.choice(_STEPS) * rng.gauss(0, 1)
    if value == 0:
        return _rounded(step, 2)
    if rng.random() < 0.05:
        return -value
    return _rounded(value * math.exp(step), 3 if abs(step) > 0.03 else 5)


def coefficient(rng: random.Random) -> float:
    """The weight of a new term. Nothing is known of the scale, so it is spread over orders of magnitude."""
    return _rounded(10 ** rng.uniform(-2, 0.7), 2)


def factor(rng: random.Random) -> float:
    """A multiplier or exponent that is near 1, but not 1."""
    return _rounded(math.exp(rng.choice((-1, 1)) * rng.uniform(0.05, 0.9)), 3)


def _rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")
