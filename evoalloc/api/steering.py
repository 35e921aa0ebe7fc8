"""`hint`, `add` and `pause`. Each may be called from any thread or process, and says when it takes effect."""

from pathlib import Path

from evoalloc.api.runs import Location, locate
from evoalloc_core.base.errors import BadInput


def hint(run_id: str, text: str, *, replace: bool = False, store: Location | None = None) -> str:
    """Tell a run's proposers something. With `replace`, earlier hints are withdrawn, and `text` may be ""."""
    located = locate(store)
    if not isinstance(text, str):
        raise BadInput(f"A hint is a string, and this is a {type(text).__name__}.")

    from tasks.run import steering

    return steering.hint(located, run_id, text, replace=replace)


def add(
    run_id: str, file: Location | None = None, *, code: str | None = None, store: Location | None = None
) -> str:
    """Enter a program in a run, to be evaluated in full: that in a `file` or folder, or the text `code`."""
    located = locate(store)
    if (file is None) == (code is None) or "\n" in str(file):
        raise BadInput("Give either the path of the program as `file`, or its text as `code`.")

    from tasks.run import steering

    return steering.add(located, run_id, Path(file or "") if code is None else code)


def pause(run_id: str, *, wait: bool = False, store: Location | None = None) -> str:
    """Stop a run once what is in flight is stored. With `wait`, return only when it has stopped."""
    located = locate(store)

    from tasks.run import pausing

    return pausing.pause(located, run_id, wait=wait)
