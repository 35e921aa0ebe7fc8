"""Scores a packing of circles in the unit square by the sum of their radii."""

import itertools
import math
from fractions import Fraction
from typing import Any

from evoalloc.kit import call

CIRCLES = 26


def evaluate(program_path: str) -> dict[str, Any]:
    """The sum of the radii, if the packing is exactly valid."""
    circles = call(program_path, "pack")
    if fault := _malformed(circles) or _misplaced(circles):
        return {"valid": False, "feedback": fault}
    radii = [radius for _, _, radius in circles]
    covered = math.pi * math.fsum(radius**2 for radius in radii)
    return {
        "score": math.fsum(radii),
        "covered": covered,
        "feedback": f"radii from {min(radii):.4f} to {max(radii):.4f}, covering {covered:.1%} of the square",
    }


def _malformed(circles: Any) -> str | None:
    if type(circles) not in (list, tuple):
        return "pack() must return a list of [x, y, radius]"
    if len(circles) != CIRCLES:
        return f"there are {len(circles)} circles, not {CIRCLES}"
    for index, circle in enumerate(circles):
        if type(circle) not in (list, tuple) or len(circle) != 3 or not all(map(_is_finite, circle)):
            return f"circle {index} is not three finite numbers [x, y, radius]"
    return None


def _is_finite(value: object) -> bool:
    return type(value) is int or (isinstance(value, float) and math.isfinite(value))


def _misplaced(circles: list[list[float]]) -> str | None:
    # In a unit that makes every number an integer, nothing is rounded: no overlap is too small to see.
    fractions = [[Fraction(value) for value in circle] for circle in circles]
    side = math.lcm(*(value.denominator for circle in fractions for value in circle))
    exact = [[int(value * side) for value in circle] for circle in fractions]
    for index, (x, y, radius) in enumerate(exact):
        if radius <= 0:
            return f"the radius of circle {index} is not positive"
        if radius > min(x, y, side - x, side - y):
            return f"circle {index} crosses the edge of the square"
    for (i, (x1, y1, r1)), (j, (x2, y2, r2)) in itertools.combinations(enumerate(exact), 2):
        if (x1 - x2) ** 2 + (y1 - y2) ** 2 < (r1 + r2) ** 2:
            return f"circles {i} and {j} overlap"
    return None
