"""`evoalloc init`."""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from evoalloc.starter import FOLDERS, Template, read_template
from evoalloc_core.base.errors import BadInput
from evoalloc_core.base.text import plain


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder to write.")],
    template: Annotated[
        str, typer.Option(metavar="NAME", help=f"The kind of problem: {', '.join(FOLDERS)}.")
    ] = "function",
) -> None:
    """Write a small problem that runs as it is. In a Python project, `speed` sets up that project."""
    from evoalloc.starter.repository import fitted

    chosen = read_template(template)
    try:
        chosen = fitted(chosen, folder) if template == "speed" else chosen
        _write(chosen, folder)
    except OSError as error:
        raise BadInput(f"Cannot write to {folder}: {error.strerror}. Name another folder.") from None
    # With `./`, a folder is never taken for the built-in problem of the same name.
    typed = shlex.quote(str(folder) if folder.is_absolute() or folder == Path() else f"./{folder}")
    width = max(map(len, chosen.files)) + 1
    lines = [f"Wrote {folder}", *(f"  {name:<{width}} {role}" for name, role in chosen.files.items())]
    lines += ["", *chosen.notes] if chosen.notes else []
    lines += ["", "Next", *(f"  {line.replace('{folder}', typed)}" for line in chosen.next)]
    print(plain("\n".join(lines)))


def _write(template: Template, folder: Path) -> None:
    if taken := [name for name in template.files if os.path.lexists(folder / name)]:
        raise BadInput(f"{folder / taken[0]} exists already, and was left as it is. Name a new folder.")
    for name, text in template.texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")
