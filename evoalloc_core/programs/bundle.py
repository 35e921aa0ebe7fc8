"""Several files as one text, so that a candidate is always one text. Frozen lines separate them."""

import re
from collections.abc import Mapping, Sequence

from evoalloc_core.programs.blocks import END, START, has_markers, split_lines

_SEPARATOR = re.compile(r"# ======== FILE: (.+) ========\n")
_WHOLE_START, _WHOLE_END = (f"# {marker} (the whole file)\n" for marker in (START, END))


def is_separator(line: str) -> bool:
    return _SEPARATOR.fullmatch(line) is not None


def join(files: Mapping[str, str]) -> str:
    """One file is its own text. Among several, one without markers becomes a block as a whole."""
    if len(files) == 1:
        return next(iter(files.values()))
    parts = []
    for name, text in files.items():
        ended = text if not text or text.endswith("\n") else text + "\n"
        parts += [_separator(name), ended if has_markers(text) else _WHOLE_START + ended + _WHOLE_END]
    return "".join(parts)


def split(code: str, names: Sequence[str]) -> dict[str, str]:
    """The text of each of these files. Whatever `code` says, it cannot name another."""
    if len(names) == 1:
        return {names[0]: code}
    separators = {_separator(name): name for name in names}
    files: dict[str, list[str]] = {name: [] for name in names}
    current = names[0]
    for line in split_lines(code):
        if line in separators:
            current = separators[line]
        elif line not in (_WHOLE_START, _WHOLE_END):
            files[current].append(line)
    return {name: "".join(lines) for name, lines in files.items()}


def names_in(code: str) -> list[str]:
    """The names of a bundle's files. One file's text has none."""
    if not _SEPARATOR.match(code):
        return []
    return [found[1] for line in split_lines(code) if (found := _SEPARATOR.fullmatch(line))]


def for_reading(code: str) -> str:
    """`code` without the markers that `join` added, which are in none of the files."""
    if not _SEPARATOR.match(code):
        return code
    return code.replace(f"\n{_WHOLE_START}", "\n").replace(f"\n{_WHOLE_END}", "\n")


def _separator(name: str) -> str:
    return f"# ======== FILE: {name} ========\n"
