"""`evoalloc report`."""

import signal
from pathlib import Path
from typing import Annotated

import typer

from evoalloc.commands.flags import StoreOption
from evoalloc_core.base.text import plain
from storage.store import Store

NameArgument = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, or a comparison's name.")]
OutputOption = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE", help="Default: RUN.html.", show_default=False)
]
WatchOption = Annotated[bool, typer.Option("--watch", help="Keep the page fresh until the run ends.")]


def report(
    name: NameArgument, output: OutputOption = None, store: StoreOption = None, watch: WatchOption = False
) -> None:
    """Write a run or a comparison as one HTML file that opens offline."""
    from evoalloc.report import page
    from evoalloc.report.watch import keep_fresh

    located, path = Store.locate(store), output or Path(f"{name}.html")
    if watch:
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # as Ctrl-C, which leaves an ordinary page
        opening = plain(f"Open {path} in a browser. It follows {name} to its end; Ctrl-C stops only this.")
        keep_fresh(located, name, path, lambda: print(opening, flush=True))
    else:
        page.save(path, page.render(located, name))
    print(plain(f"Wrote {path}"))
