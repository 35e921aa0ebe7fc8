"""Carrying a program back to the bytes of a user's file, and the patch that does the same.

The search sees UTF-8 with plain line ends. A file keeps its own encoding, byte order mark and line ends.
"""

import codecs
import re
from collections import Counter
from dataclasses import dataclass
from typing import Self

from evoalloc_core.programs.blocks import split_lines
from evoalloc_core.programs.diffs import Matcher, unified
from evoalloc_core.programs.lines import lines_of

_BOM = "\ufeff"
_CODECS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_LINE = re.compile(r"(?=.)([^\r\n]*)(\r\n|\r|\n|\Z)", re.DOTALL)
_CONTEXT = 3


@dataclass(frozen=True)
class SavedFile:
    """A text file as its editor saved it."""

    codec: str
    bom: str
    lines: list[str]
    ends: list[str]
    """Of each line. The last may be empty."""

    @classmethod
    def of(cls, data: bytes) -> Self:
        """Raises `UnicodeDecodeError` for what cannot be a seed."""
        codec = _CODECS.get(data[:2], "utf-8")
        text = data.decode(codec)
        found = _LINE.findall(text.removeprefix(_BOM))
        bom = _BOM * text.startswith(_BOM)
        return cls(codec, bom, [line for line, _ in found], [end for _, end in found])

    def holding(self, text: str) -> bytes:
        """The file with the lines of `text`. Those that it has already keep their bytes."""
        lines = lines_of(text.removeprefix(_BOM).replace("\r\n", "\n"))
        usual = next(iter(Counter(filter(None, self.ends)).most_common(1)), "\n")[0]
        ends: list[str] = []
        for _, start, stop, first, last in Matcher(self.lines, lines).get_opcodes():
            # A new line ends as the one that it replaces does, or else as the one before it.
            ends += self.ends[start:stop][: last - first]
            ends += (ends[-1:] or [usual]) * (last - len(ends))
        ends = [end or usual for end in ends]
        if self.ends[-1:] == [""] and lines and (lines[-1] or len(lines) == 1):
            ends[-1] = ""
        return (self.bom + "".join(map(str.__add__, lines, ends))).encode(self.codec)


def patch(name: str, before: bytes, after: bytes) -> bytes:
    """One file's unified diff.

    It has no `diff --git` line. With one, git reads the name from the repository's root, and in a subfolder
    skips the file without a word.
    """
    # Latin-1 has a character for each byte, and git ends a line at the byte 10 in any encoding.
    old, new = (split_lines(data.decode("latin-1")) for data in (before, after))
    hunks = "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
        for line in unified(old, new, _CONTEXT, "\n")
    )
    label = name + "\t" * (" " in name)  # or `patch` would end the name at the space
    return f"--- a/{label}\n+++ b/{label}\n".encode(errors="surrogateescape") + hunks.encode("latin-1")
