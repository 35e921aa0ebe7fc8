"""`evoalloc run`."""

from typing import Annotated

import typer

from evoalloc.commands.common import JsonOption, StoreOption
from evoalloc.commands.flags import Flags, with_flags

ProblemArgument = Annotated[
    str, typer.Argument(metavar="PROBLEM", help="A folder, or a built-in problem such as scheduling.")
]
RunIdOption = Annotated[str | None, typer.Option("--run-id", metavar="ID", help="A name for the run.")]


@with_flags()
def run(
    problem: ProblemArgument,
    flags: Flags,
    run_id: RunIdOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Evolve a program."""
    from evoalloc.sitting import Sitting
    from evoalloc_core.problems.load import load, locate, settings_layers
    from evoalloc_core.settings.layers import resolve
    from storage.store import Store

    folder = locate(problem)
    settings = resolve([*settings_layers(folder), *flags.files()], flags.layers())
    sitting, loaded = Sitting(Store.locate(store), as_json), load(folder)
    sitting.announce(settings)

    from tasks.opening import fresh_run_id, start

    sitting.conduct(lambda: start(sitting.store, run_id or fresh_run_id(loaded.name), loaded, settings))
