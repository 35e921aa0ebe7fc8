"""Putting back the markers that a rewrite left out, where the frozen text around them leaves no doubt."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from evoalloc_core.programs import blocks
from evoalloc_core.programs.blocks import END, START
from evoalloc_core.programs.lines import lines_of, norm, norms, occurrences, text_of
from evoalloc_core.programs.outline import names
from evoalloc_core.programs.replies import UnusableReply

_UNCLEAR = f"it is unclear where the evolve block begins and ends; keep the {START} and {END} lines"
_IMPORT = re.compile(r"(import|from|use|# include) ")


def is_marker(line: str) -> bool:
    return START in line or END in line


@dataclass(frozen=True)
class Layout:
    """Text cut at its markers."""

    bodies: list[list[str]]
    around: list[list[str]]
    """The lines before, between and after the bodies, without the markers."""
    labels: list[str]
    """Whatever follows each START on its line."""

    @classmethod
    def of(cls, text: str) -> Self:
        return cls(
            bodies=[lines_of(body) for body in blocks.bodies(text)],
            around=[[line for line in lines_of(part) if not is_marker(line)] for part in blocks.frozen(text)],
            labels=[norm(line.partition(START)[2]) for line in lines_of(text) if START in line],
        )


def mark(lines: Sequence[str], program: Layout) -> Layout:
    """The layout of a rewrite of `program`, whichever of its markers it kept."""
    if any(map(is_marker, lines)):
        try:
            rewrite = Layout.of(text_of(lines))
        except blocks.UnbalancedMarkers:
            pass
        else:
            # Without one END and the next START, two blocks look like one.
            if len(rewrite.bodies) >= len(program.bodies) or not _repeats_frozen(rewrite, program):
                return rewrite
    try:
        rewrite = Layout.of(text_of(_restore(list(lines), program)))
    except blocks.UnbalancedMarkers:
        raise UnusableReply(_UNCLEAR) from None
    if _repeats_frozen(rewrite, program):
        raise UnusableReply(_UNCLEAR)
    return rewrite


def _restore(lines: list[str], program: Layout) -> list[str]:
    filled = [at for at, line in enumerate(lines) if line.strip()]
    said = norms(lines)
    missing: set[tuple[int, str]] = set()
    for start, stop, after_block, before_block in _frozen_runs(said, program):
        if after_block and start > 0 and not is_marker(lines[filled[start - 1]]):
            missing.add((filled[start - 1] + 1, END))
        if before_block and stop < len(said) and not is_marker(lines[filled[stop]]):
            missing.add((filled[stop], START))
    for at, marker in sorted(missing, reverse=True):
        lines.insert(at, marker)
    markers = [line for line in lines if is_marker(line)]
    head = [] if markers and START in markers[0] else [START]
    tail = [] if markers and END in markers[-1] else [END]
    return head + lines + tail


def _frozen_runs(said: list[str], program: Layout) -> list[tuple[int, int, bool, bool]]:
    """Where frozen text is quoted, and whether it follows a block and precedes one."""
    editable = {line for body in program.bodies for line in norms(body)}
    around = [norms(part) for part in program.around]

    def is_clue(run: list[str]) -> bool:
        return not editable.issuperset(run)

    runs = []
    sizes = range(1, len(said))
    if heads := [
        n for part in around[:-1] for n in sizes[: len(part)] if said[:n] == part[-n:] and is_clue(said[:n])
    ]:
        runs.append((0, max(heads), False, True))
    if tails := [
        n for part in around[1:] for n in sizes[: len(part)] if said[-n:] == part[:n] and is_clue(said[-n:])
    ]:
        runs.append((len(said) - max(tails), len(said), True, False))
    for part in filter(is_clue, around[1:-1]):
        if len(places := occurrences(part, said)) == 1:
            runs.append((places[0], places[0] + len(part), True, True))
    return runs


def _repeats_frozen(rewrite: Layout, program: Layout) -> bool:
    """Whether frozen text, as it was or altered, would end up inside a block."""
    editable = [line for body in program.bodies for line in body]
    frozen = [line for part in program.around for line in part]
    lines = {line for line in norms(frozen) if re.search(r"\w", line) and not _IMPORT.match(line)}
    lines -= set(norms(editable))
    defined = names(frozen) - names(editable)
    return any(not lines.isdisjoint(norms(body)) or defined & names(body) for body in rewrite.bodies)
