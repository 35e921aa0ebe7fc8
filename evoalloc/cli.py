"""The commands, by name. Each imports what is heavy only once it runs."""

import typer

from evoalloc.commands import check, compare, init, inspect, replay, report, run, sql, steer, ui

app = typer.Typer(
    name="evoalloc",
    help="Evolve programs, and spend evaluation only where it pays. Try: evoalloc run scheduling",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for command in (
    init.init,
    check.check,
    run.run,
    run.resume,
    steer.hint,
    steer.add,
    steer.pause,
    compare.compare,
    replay.replay,
    inspect.runs,
    inspect.show,
    inspect.best,
    report.report,
    sql.sql,
    inspect.delete,
    ui.ui,
):
    app.command()(command)
