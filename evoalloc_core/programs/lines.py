"""Comparing and moving lines without regard to their spacing."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence


def lines_of(text: str) -> list[str]:
    """Lines without their ends."""
    return text.removesuffix("\n").split("\n") if text else []


def text_of(lines: Sequence[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def norm(line: str) -> str:
    """A line's normal form: one space between its tokens, and nothing else. Empty for a blank line."""
    return " ".join(re.findall(r"\w+|\S", line))


def norms(lines: Sequence[str]) -> list[str]:
    """The normal form of each line that is not blank."""
    return [norm(line) for line in lines if line.strip()]


def occurrences(run: Sequence[str], lines: Sequence[str]) -> list[int]:
    """Every position at which `run`, which is not empty, begins in `lines`."""
    return [at for at, line in enumerate(lines) if line == run[0] and lines[at : at + len(run)] == run]


def indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def indents(lines: Sequence[str]) -> list[str]:
    """The indentation of each line that is not blank."""
    return [indent(line) for line in lines if line.strip()]


def step(lines: Sequence[str]) -> str | None:
    """One level of indentation, if the lines show it."""
    found = indents(lines)
    if any(margin.startswith("\t") for margin in found):
        return "\t"
    rises = Counter(len(b) - len(a) for a, b in itertools.pairwise(found) if len(b) > len(a))
    return " " * rises.most_common(1)[0][0] if rises else None


def restyle(lines: Sequence[str], old_step: str, new_step: str) -> list[str]:
    """The lines, with each level of their indentation written another way."""
    return [indent(line).replace(old_step, new_step) + line[len(indent(line)) :] for line in lines]


def shift(lines: Sequence[str], old: str, new: str) -> list[str] | None:
    """The lines, moved as far as from margin `old` to `new`; None if one cannot move that far left."""
    distance = len(new) - len(old)
    if any(len(margin) < -distance for margin in indents(lines)):
        return None
    if distance >= 0:
        return [new[:distance] + line if line.strip() else line for line in lines]
    return [line[-distance:] for line in lines]
