"""What `evoalloc run` and `resume` give: first lines, progress, summary and exit code."""

import gc
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

import typer
from rich.console import Console

from evoalloc.terminal.json_output import print_json
from evoalloc.terminal.parts import say
from evoalloc_core.base.errors import EvoAllocError, Paused
from evoalloc_core.base.threads import spawn
from evoalloc_core.settings.run import Settings
from storage.store import Store

if TYPE_CHECKING:
    from evoalloc.terminal.run_facts import Summary
    from tasks.run.session import Session


def proposers(settings: Settings) -> str:
    if settings.mutator:
        return f"Proposals come from the mutator {settings.mutator}"
    names = ", ".join(settings.proposers)
    return f"Proposals come from {names}" if names else "No model: proposals come from the built-in mutator"


def set_up_process() -> None:
    """Before Prefect is imported: `kill` stops us as Ctrl-C does, and we print errors, not Prefect."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_LOGGING_LEVEL", "WARNING")  # the UI's graph shows each task already
    os.environ.setdefault("PREFECT_INTERNAL_LOGGING_LEVEL", "CRITICAL")


@contextmanager
def _no_collection() -> Iterator[None]:
    """Imports make a million objects that last, and no garbage worth the search."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


class TerminalRun:
    def __init__(self, store: Store, as_json: bool) -> None:
        self.store, self._as_json = store, as_json
        self.console = Console(stderr=as_json, highlight=False)

    def announce(self, settings: Settings) -> None:
        say(self.console, f"{proposers(settings)}, and the allocator is {settings.allocator_name}.")

    def execute(self, opener: Callable[[], "Session"]) -> None:
        """Open a run, take it to its end, and sum it up however it ended."""
        set_up_process()
        from flows.server.launcher import spare_server

        with spare_server() as spare, ExitStack() as loading:
            loading.enter_context(_no_collection())
            from evoalloc.terminal.progress import showing_progress
            from flows.starting import go_ahead, report
            from tasks.run.expecting import tell_what_to_expect

            session, summing_up = opener(), None
            try:
                with suppress(Paused), session, showing_progress(session, self.console):
                    tell_what_to_expect(session, partial(say, self.console))
                    go_ahead(session)
                    loading.close()
                    summing_up = spawn(partial(self._summarise_at_end, session), threading.Event())
                    report(session, spare)
            except KeyboardInterrupt:
                self._sum_up(session.run_id)
                raise typer.Exit(130) from None
            except EvoAllocError:
                self._sum_up(session.run_id)
                raise
            self._sum_up(session.run_id, summing_up.result() if summing_up else None)

    def _summarise_at_end(self, session: "Session") -> "Summary | None":
        """Of a search that completes, while its flow is still ending."""
        from evoalloc.terminal.run_facts import summarise

        search = session.head_start.search
        return summarise(self.store, session.run_id) if search and not search.exception() else None

    def _sum_up(self, run_id: str, summary: "Summary | None" = None) -> None:
        from evoalloc.terminal.run_facts import summarise
        from evoalloc.terminal.summary import print_summary

        summary = summary or summarise(self.store, run_id)
        if self._as_json:
            print_json(summary.to_json())
        else:
            self.console.print()
            print_summary(summary, self.console)
