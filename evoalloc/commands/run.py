"""`evoalloc run` and `evoalloc resume`."""

from typing import TYPE_CHECKING, Annotated

import typer

from evoalloc.commands.flags import Flags, JsonOption, RunArgument, StoreOption, with_flags
from storage.store import Store

if TYPE_CHECKING:
    from tasks.run.session import Session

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
    from evoalloc.terminal.run import TerminalRun
    from evoalloc_core.problems.prepare import prepare

    prepared = prepare(problem, config=flags.config, flags=flags.layers())
    terminal, settings = TerminalRun(Store.locate(store), as_json), prepared.settings
    terminal.announce(settings)
    for note in prepared.notes:
        terminal.console.print(note, markup=False)

    def opener() -> "Session":
        from tasks.run.opening import fresh_run_id, start

        name = run_id or fresh_run_id(prepared.problem.name)
        return start(terminal.store, name, prepared.problem, settings, early=True)

    terminal.execute(opener)


# No resume can change these. They are accepted so that the error can give the command that does.
@with_flags(hidden=("allocator", "preset", "seed", "seed_from", "learn_from"))
def resume(run_id: RunArgument, flags: Flags, store: StoreOption = None, as_json: JsonOption = False) -> None:
    """Continue a stopped or failed run. Limits are totals: raise one to extend a finished run."""
    from evoalloc.terminal.run import TerminalRun

    terminal, changes = TerminalRun(Store.locate(store), as_json), [*flags.files(), *flags.layers()]
    terminal.store.require(run_id)
    terminal.console.print(f"Resuming {run_id}.")

    def opener() -> "Session":
        from tasks.run import resuming

        return resuming.resume(terminal.store, run_id, changes)

    terminal.execute(opener)
