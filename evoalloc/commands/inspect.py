"""Commands that look at runs, or remove one."""

import sys
from typing import Annotated

import typer

from evoalloc.commands.flags import JsonOption, RunArgument, StoreOption
from evoalloc.terminal.json_output import print_json
from evoalloc_core.base.text import number, one_line, plain
from storage.store import Store


def runs(store: StoreOption = None, as_json: JsonOption = False) -> None:
    """List the runs in the store, newest first."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from evoalloc.terminal.summary import STATUS_STYLES
    from storage.query import select, warn_of_damage

    located = Store.locate(store)
    found = select(located, "SELECT * EXCLUDE (config) FROM runs ORDER BY started_at DESC, run_id").records()
    warn_of_damage(located)
    if as_json:
        print_json({"runs": found})
        return
    if not found:
        which = "intact runs" if located.run_ids() else "runs"
        print(plain(f"No {which} in {located.root}. Start one with `evoalloc run scheduling`."))
        return
    table = Table(box=None, pad_edge=False)
    table.add_column("run", no_wrap=True, min_width=max(len(run["run_id"]) for run in found))
    for heading in ("problem", "allocator"):
        table.add_column(heading, overflow="fold")
    table.add_column("status", no_wrap=True)
    for heading in ("best", "work"):
        table.add_column(heading, justify="right", no_wrap=True)
    for run in found:
        table.add_row(
            Text(run["run_id"]),
            Text(one_line(run["problem"], 40)),
            Text(plain(run["allocator"])),
            Text(run["status"], STATUS_STYLES.get(run["status"], "")),
            number(run["best_score"]),
            f"{run['work']:,.1f}",
        )
    Console().print(table, crop=False)


def show(run_id: RunArgument, store: StoreOption = None, as_json: JsonOption = False) -> None:
    """Sum up a run: its gain, what it spent, and what exploration found."""
    from rich.console import Console

    from evoalloc.terminal.run_facts import summarise
    from evoalloc.terminal.summary import print_summary

    summary = summarise(Store.locate(store), run_id)
    if as_json:
        print_json(summary.to_json())
    else:
        print_summary(summary, Console())


def best(
    run_id: RunArgument,
    store: StoreOption = None,
    as_json: JsonOption = False,
    diff: Annotated[
        bool, typer.Option("--diff", help="Print a patch, for `git apply` in the problem's folder.")
    ] = False,
    apply: Annotated[
        bool, typer.Option("--apply", help="Write it to the problem's files, unless they have changed.")
    ] = False,
    candidate: Annotated[
        str | None, typer.Option("--candidate", metavar="ID", help="Take this program instead of the best.")
    ] = None,
) -> None:
    """Print a run's best program or its patch, or write it to the problem's files."""
    from evoalloc.terminal.best import take_out
    from storage.programs import scored_program

    located = Store.locate(store)
    take_out(located, scored_program(located, run_id, candidate), diff=diff, apply=apply, as_json=as_json)


def delete(
    run_id: RunArgument,
    store: StoreOption = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Remove a run and everything that it recorded."""

    located = Store.locate(store)
    if not yes and sys.stdin.isatty() and located.exists(run_id) and not located.is_running(run_id):
        typer.confirm(f"Delete {run_id} for good?", abort=True, err=True)
    located.delete(run_id)
    if as_json:
        print_json({"deleted": run_id})
    else:
        print(f"Deleted {run_id}.")
