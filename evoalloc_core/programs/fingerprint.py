"""A program's identity, apart from its comments and layout."""

import ast
import hashlib

from evoalloc_core.mutation.syntax.source import parse


class Unparsable(Exception):
    """The program is not valid in its language."""


def fingerprint(code: str, filename: str) -> str:
    if filename.endswith(".py"):
        if (tree := parse(code)) is None:
            raise Unparsable("it is not valid Python")
        essence = ast.dump(tree)
    else:
        essence = "\n".join(line.rstrip() for line in code.splitlines() if line.strip())
    return hashlib.sha256(essence.encode(errors="replace")).hexdigest()[:32]
