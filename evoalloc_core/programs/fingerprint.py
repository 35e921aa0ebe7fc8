"""A program's identity, apart from its comments and layout."""

import ast
import hashlib
from collections.abc import Sequence

from evoalloc_core.mutation.syntax.source import parse
from evoalloc_core.programs import bundle
from evoalloc_core.programs.blocks import split_lines


class Unparsable(Exception):
    """The program is not valid in its language."""


def fingerprint(code: str, filename: str, companions: Sequence[str] = ()) -> str:
    files = bundle.split(code, (filename, *companions))
    if companions and sum(map(bundle.is_separator, split_lines(code))) != len(files):
        raise Unparsable("it adds a line that separates files")
    essence = "\0".join(_essence(text, name, name if companions else "it") for name, text in files.items())
    return hashlib.sha256(essence.encode(errors="replace")).hexdigest()[:32]


def _essence(text: str, filename: str, subject: str) -> str:
    if not filename.endswith(".py"):
        return "\n".join(line.rstrip() for line in text.splitlines() if line.strip())
    if (tree := parse(text)) is None:
        raise Unparsable(f"{subject} is not valid Python")
    return ast.dump(tree)
