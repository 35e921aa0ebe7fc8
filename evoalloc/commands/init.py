"""`evoalloc init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from evoalloc_core.base.errors import BadInput
from evoalloc_core.base.text import plain

STARTER = Path(__file__).parent.with_name("starter")
FILES = {
    "initial.py": "the seed program",
    "evaluator.py": "scores a program",
    "evoalloc.yaml": "the description, and any setting",
}


def init(folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder to write.")]) -> None:
    """Write a small problem that runs as it is."""
    try:
        if taken := [name for name in FILES if (folder / name).exists()]:
            raise BadInput(f"{folder / taken[0]} exists already, and was left as it is. Name a new folder.")
        folder.mkdir(parents=True, exist_ok=True)
        for name in FILES:
            (folder / name).write_bytes((STARTER / name).read_bytes())
    except OSError as error:
        raise BadInput(f"Cannot write to {folder}: {error.strerror}. Name another folder.") from None
    # With `./`, a folder is never taken for the built-in problem of the same name.
    typed = shlex.quote(str(folder) if folder.is_absolute() or folder == Path() else f"./{folder}")
    lines = [f"Wrote {folder}", *(f"  {name:<14} {role}" for name, role in FILES.items())]
    print(plain("\n".join([*lines, "", "Next", f"  evoalloc check {typed}", f"  evoalloc run {typed}"])))
