"""What `evoalloc compare` prints: a line for each run, then the results."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict

import typer
from rich.console import Console
from rich.text import Text

from evoalloc.terminal.comparison_results import print_results
from evoalloc.terminal.json_output import print_json
from evoalloc.terminal.parts import say
from evoalloc.terminal.run import proposers, set_up_process
from evoalloc.terminal.summary import print_next
from evoalloc_core.analysis.compare.headline import headline
from evoalloc_core.base.errors import EvoAllocError, Paused
from evoalloc_core.base.text import count, duration, number, plain
from evoalloc_core.models.library import litellm
from evoalloc_core.records.tables import Notice, Row
from evoalloc_core.search.assembly import models_used
from flows.server.launcher import spare_server
from tasks.run.comparing import ComparisonPlan


def run_comparison(plan: ComparisonPlan, as_json: bool) -> None:
    """Make the runs that are missing, and sum them all up."""
    console, pending, total = Console(stderr=as_json, highlight=False), plan.pending(), len(plan.members)
    opening = f"Comparison {plan.name}: {count(total, 'run')}, {len(pending):,} to do."
    for line in (f"{proposers(plan.first.settings)}.", *plan.notes, opening):
        say(console, line)
    try:
        if pending:
            _run(plan, pending, console)
    except (KeyboardInterrupt, Paused, EvoAllocError) as error:
        failed, paused = isinstance(error, EvoAllocError), isinstance(error, Paused)
        done = f"{total - len(plan.pending()):,} of {count(total, 'run')}"
        say(console, f"{'Paused' if paused else 'Stopped'} after {done}. The same command continues it.")
        if as_json:
            print_json(_heading(plan, "failed" if failed else "paused" if paused else "interrupted"))
        if failed:
            raise
        raise typer.Exit(0 if paused else 130) from None
    results = plan.results()
    if as_json:
        print_json(_heading(plan, "completed") | {"headline": headline(results)} | asdict(results))
        return
    print_results(results, console)
    if lost := total // len(results.arms) - len(results.seeds):
        say(console, f"Left out: {count(lost, 'seed')} on which a run found no valid program.", "yellow")
    query = f"select run_id, best_score from runs where comparison = '{plan.name}'"
    print_next([f"report {plan.name}", f'sql "{query}"'], plan.store, console)


def _run(plan: ComparisonPlan, pending: list[str], console: Console) -> None:
    set_up_process()
    total, warned = len(plan.members), set[str]()

    @contextmanager
    def opening(run_id: str) -> Iterator[None]:
        member, place = plan.members[run_id], total - len(pending) + pending.index(run_id) + 1
        title = f"{place:>{len(str(total))}}/{total} {member.settings.arm}, seed {member.settings.seed}"
        with plan.open(run_id) as session:

            def progress() -> str:
                run = session.run_row()
                return f"{title}: best {number(run.best_score)}, work {run.work:.1f}"

            def note(rows: Sequence[Row]) -> None:
                status.update(Text(plain(progress())))
                for row in rows:
                    if isinstance(row, Notice) and row.kind == "warning" and row.text not in warned:
                        warned.add(row.text)
                        say(console, f"Warning: {row.text}", "yellow")

            note(session.opening_notices)
            session.listeners.append(note)
            session.search.gateway.tell = lambda line: say(console, line, "yellow")
            yield
        say(console, f"{progress()}, {duration(session.state.seconds)}", "dim")

    # No run gets a head start, or pays for an import: their times are compared.
    with console.status("Starting Prefect") as status, spare_server() as spare:
        if any(models_used(plan.members[run_id].settings) for run_id in pending):
            litellm()
        from flows.compare import compare
        from flows.server.connection import connected

        with connected(spare):
            compare(plan.name, pending, opening, plan.results)


def _heading(plan: ComparisonPlan, status: str) -> dict[str, object]:
    runs = [
        {"run_id": key, "arm": m.settings.arm, "seed": m.settings.seed} for key, m in plan.members.items()
    ]
    return {
        "comparison": plan.name,
        "status": status,
        "problem": plan.first.problem.name,
        "direction": plan.first.settings.direction,
        "runs": runs,
    }
