"""The relay's bank: a few programs that are good, and unlike each other."""

import re
from collections.abc import Mapping
from itertools import pairwise

from evoalloc_core.programs import blocks

SIZE = 4
VARIETY = 0.5
"""The share of a program's worth that it loses by being just like a better one."""


def fill(qualities: Mapping[str, float], codes: Mapping[str, str]) -> dict[str, float]:
    """The members, best first, and what each is worth beside those before it. Qualities are 0 to 1."""
    phrases = {member: _phrases(codes[member]) for member in qualities}
    bank: dict[str, float] = {}

    def worth(member: str) -> float:
        likeness = max((_jaccard(phrases[member], phrases[other]) for other in bank), default=0.0)
        return qualities[member] * (1 - VARIETY * likeness)

    while len(bank) < min(SIZE, len(qualities)):
        chosen = max((member for member in qualities if member not in bank), key=worth)
        bank[chosen] = worth(chosen)
    return bank


def _phrases(code: str) -> set[tuple[str, str]]:
    return set(pairwise(re.findall(r"\w+|\S", "".join(blocks.bodies(code)))))


def _jaccard(one: set[tuple[str, str]], other: set[tuple[str, str]]) -> float:
    return len(one & other) / (len(one | other) or 1)
