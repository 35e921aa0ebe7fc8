"""Commands that steer a run from another terminal."""

from pathlib import Path
from typing import Annotated

import typer

from evoalloc.commands.flags import JsonOption, RunArgument, StoreOption
from evoalloc.terminal.json_output import print_json
from evoalloc_core.base.errors import BadInput
from evoalloc_core.base.text import plain
from storage.store import Store

TextArgument = Annotated[
    str | None,
    typer.Argument(metavar="[TEXT]", help="In quotes. Without it, the hints in force are listed."),
]
FileArgument = Annotated[
    Path,
    typer.Argument(
        metavar="FILE", help="The whole program. If that is several files: one of them, or a folder of some."
    ),
]


def hint(
    run_id: RunArgument,
    text: TextArgument = None,
    replace: Annotated[bool, typer.Option("--replace", help="Withdraw the earlier hints.")] = False,
    clear: Annotated[bool, typer.Option("--clear", help="Withdraw all hints, and give none.")] = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Tell a run's proposers something, from its next generation on. Up to 2,000 characters in all."""
    from evoalloc_core.search.steering import hints_in_force
    from storage.steering import read_steering

    located = Store.locate(store)
    if (clear and text) or (replace and not text):
        raise BadInput("--replace takes the TEXT of a new hint, and --clear takes none.")
    if text is None and not clear:
        hints = hints_in_force(read_steering(located, run_id))
        _tell(
            run_id,
            "\n".join(f"- {each}" for each in hints) or f"Run {run_id} has no hints.",
            as_json,
            hints=hints,
        )
        return

    from tasks.run import steering

    _tell(run_id, steering.hint(located, run_id, text or "", replace=replace or clear), as_json)


def add(
    run_id: RunArgument, file: FileArgument, store: StoreOption = None, as_json: JsonOption = False
) -> None:
    """Enter a program of your own in a run. It is evaluated in full, and `show` gives its result."""
    from tasks.run import steering

    _tell(run_id, steering.add(Store.locate(store), run_id, file), as_json)


def pause(
    run_id: RunArgument,
    wait: Annotated[bool, typer.Option("--wait", help="Return only once the run has stopped.")] = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Stop a run once what is in flight is stored. `resume` continues it."""
    from tasks.run import pausing

    _tell(run_id, pausing.pause(Store.locate(store), run_id, wait=wait), as_json)


def _tell(run_id: str, message: str, as_json: bool, **more: object) -> None:
    if as_json:
        print_json({"run_id": run_id, "message": message, **more})
    else:
        print(plain(message))
