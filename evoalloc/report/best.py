"""The best program and its diff from the seed, file by file, shortened to what a page can show."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from evoalloc.terminal.run_facts import Summary
from evoalloc_core.programs import bundle, diffs
from evoalloc_core.programs.lines import lines_of
from storage.damage import Damaged
from tasks.run.applying import has_own_files
from tasks.run.state import Definition

_FILES = 100
_OPEN_FILES = 3
_DIFF_LINES = 400
"""Of one file."""
_CHARACTERS = 150_000
"""Of all diffs, and again of all whole files."""
_LONGEST_LINE = 2000


@dataclass(frozen=True)
class File:
    name: str
    added: int
    removed: int
    diff: list[str]
    left_out: int
    """The lines of the diff that there is no room for."""
    text: str | None
    """None if there is no room for it."""
    is_open: bool


@dataclass(frozen=True)
class Best:
    files: list[File]
    """The first of those that changed. A program of one file has that, changed or not."""
    changed: int
    total: int
    can_be_applied: bool


def best_program(candidates: Sequence[Mapping[str, Any]], summary: Summary) -> Best | None:
    """The first of `candidates` is the first seed: the user's own files."""
    code = next((row["code"] for row in candidates if row["candidate_id"] == summary.run.best_id), None)
    if code is None:
        return None
    seed = candidates[0]["code"]
    problem = None
    with suppress(Damaged):  # the tables alone make a report
        problem = Definition.load(summary.store.run_folder(summary.run_id)).problem
    names = problem.files if problem else bundle.names_in(seed) or ["The program"]
    before, after = bundle.split(seed, names), bundle.split(code, names)
    changed = [name for name in names if lines_of(before[name]) != lines_of(after[name])]
    shown = names if len(names) == 1 else changed[:_FILES]
    files = list(_files(shown, before, after))
    return Best(files, len(changed), len(names), problem is not None and has_own_files(problem))


def _files(names: Sequence[str], before: Mapping[str, str], after: Mapping[str, str]) -> Iterator[File]:
    diff_room = text_room = _CHARACTERS
    for n, name in enumerate(names):
        diff, kept = diffs.unified(lines_of(before[name]), lines_of(after[name]), context=3), []
        for line in diff[:_DIFF_LINES]:
            if diff_room <= 0:
                break
            kept.append(line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]} […]")
            diff_room -= len(kept[-1])
        text = after[name] if len(after[name]) <= text_room else None
        text_room -= len(text or "")
        added, removed = (sum(line.startswith(sign) for line in diff) for sign in "+-")
        yield File(name, added, removed, kept, len(diff) - len(kept), text, n < _OPEN_FILES)
