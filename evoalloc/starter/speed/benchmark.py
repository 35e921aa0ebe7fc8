"""The work to make faster. Models never see this file."""

from random import Random

import neighbours


def make_input(rng: Random) -> list[tuple[float, float]]:
    """A typical input, drawn with `rng` alone. This is not timed."""
    return [(rng.random(), rng.random()) for _ in range(800)]


def run(data: list[tuple[float, float]]) -> object:
    """This is timed: aim for 0.05 to 1 s. The result must stay the same as the original code's."""
    return neighbours.close_pairs(data, 0.01)
