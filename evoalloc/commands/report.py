"""`evoalloc report`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from evoalloc.commands.flags import StoreOption
from evoalloc_core.base.errors import BadInput
from evoalloc_core.base.text import plain
from storage.store import Store

NameArgument = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, or a comparison's name.")]
OutputOption = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE", help="Default: RUN.html.", show_default=False)
]


def report(name: NameArgument, output: OutputOption = None, store: StoreOption = None) -> None:
    """Write a run or a comparison as one HTML file that opens offline."""
    from evoalloc.report.page import render
    from storage.files import WriteFailed, write_atomic

    page = render(Store.locate(store), name)
    path = output or Path(f"{name}.html")
    try:
        # The file is replaced by a rename, which would put it in the place of a pipe or a device.
        if path.exists() and not path.is_file():
            raise BadInput(f"{path} is not a regular file. Give -o a file's name, such as {name}.html.")
        write_atomic(Path(os.path.realpath(path)), page.encode())  # through a link, not over it
    except (OSError, WriteFailed) as error:
        cause = error.__cause__ or error
        reason = getattr(cause, "strerror", cause)
        raise BadInput(f"Cannot write {path}: {reason}. Give -o another file.") from error
    print(plain(f"Wrote {path}"))
