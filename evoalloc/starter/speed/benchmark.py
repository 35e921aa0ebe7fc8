"""The work to make faster. Models never see this file."""

from random import Random

import anagrams


def make_input(rng: Random) -> list[str]:
    """A typical input, drawn with `rng` alone. This is not timed."""
    return ["".join(rng.choices("abcdefgh", k=rng.randint(3, 7))) for _ in range(300)]


def run(data: list[str]) -> object:
    """This is timed: aim for 0.05 to 1 s. The result must stay the same as the original code's."""
    return anagrams.group(data)
