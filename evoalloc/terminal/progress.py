"""Live progress on a terminal, and plain lines anywhere else."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from evoalloc.terminal.parts import say
from evoalloc_core.analysis.savings import fates_in_words
from evoalloc_core.base.text import count, duration, number, one_line
from evoalloc_core.records.tables import Case, GenerationSummary, Notice, Row, Steering, Validation
from evoalloc_core.search.steering import in_words
from tasks.run.session import Session

QUIET_SECONDS = 10
"""A log gets a line for each new best, and otherwise one this often."""


@contextmanager
def showing_progress(session: Session, console: Console) -> Iterator[None]:
    progress = _Progress(session, console)
    session.listeners.append(progress.note)
    session.search.gateway.tell = lambda line: progress.say(line, "yellow")
    progress.note(session.opening_notices)
    progress.say(f"Run {session.run_id}, seed {session.search.seed}.")
    live = Live(get_renderable=progress.panel, console=console, transient=True, refresh_per_second=4)
    with live if console.is_terminal else nullcontext():
        yield


class _Progress:
    def __init__(self, session: Session, console: Console) -> None:
        self._session, self._console = session, console
        self._best_id, self._front = session.search.latest.best_id, session.search.latest.front
        self._said_at = time.monotonic()

    def say(self, line: str, style: str = "") -> None:
        say(self._console, line, style)
        self._said_at = time.monotonic()

    def note(self, rows: Sequence[Row]) -> None:
        for row in rows:
            if isinstance(row, Notice) and row.kind == "warning":
                self.say(f"Warning: {row.text}", "yellow")
            elif isinstance(row, Notice) and row.kind == "contract":
                self.say(row.text, "cyan")
            elif isinstance(row, Validation) and row.adopted:
                self.say(f"generation {row.generation}: adopted strategy {self._strategy()}", "cyan")
            elif isinstance(row, Steering):
                self.say(f"generation {row.generation}: {one_line(in_words(row), 500)}", "cyan")
        if ended := next((row for row in rows if isinstance(row, GenerationSummary | Case)), None):
            self._note_commit(ended.generation)

    def panel(self) -> RenderableType:
        session, meter = self._session, self._session.search.meter
        latest = session.state.checkpoints[-1]
        grid = Table.grid(padding=(0, 2))
        grid.add_column(style="bold", no_wrap=True)
        grid.add_column(no_wrap=True, overflow="ellipsis", max_width=max(20, self._console.width - 13))
        bar = Table.grid(padding=(0, 2))
        bar.add_row(ProgressBar(1, self._share_used(), width=24), self._spent())
        seed, best = session.search.score(latest.seed_id), session.search.score(latest.best_id)
        runs = count(session.search.evaluations.calls_made, "evaluator call")
        grid.add_row()
        grid.add_row("Budget", bar)
        grid.add_row("Best", f"{number(best)} (seed {number(seed)})")
        if latest.front:
            grid.add_row("Front", count(len(latest.front), "program"))
        grid.add_row("Candidates", self._candidates())
        if latest.memory.strategy:
            grid.add_row("Strategy", Text(self._strategy()))
        now = f"generation {latest.generation + 1}: {session.activity}"
        grid.add_row("Now", f"{now} · {runs} · {duration(meter.seconds)}")
        return grid

    def _note_commit(self, generation: int) -> None:
        latest = self._session.state.checkpoints[-1]
        best = self._session.search.score(latest.best_id)
        improved, joined = latest.best_id != self._best_id, len(set(latest.front).difference(self._front))
        self._best_id, self._front = latest.best_id, latest.front
        if generation == 0:
            score = "has no score" if best is None else f"scores {number(best)}"
            self.say(f"generation 0: the seed {score}")
            if latest.noisy:
                self.say("Scores are noisy: new bests are confirmed, and the run ends in a run-off.", "cyan")
        elif joined:
            news = f"{joined} joined the front, now of {len(latest.front)} · best {number(best)}"
            self.say(f"generation {generation}: {news} · {self._spent()}", "green")
        elif improved:
            self.say(f"generation {generation}: new best {number(best)} · {self._spent()}", "green")
        elif not self._console.is_terminal and time.monotonic() - self._said_at > QUIET_SECONDS:
            status = f"best {number(best)} · {self._spent()} · {self._candidates()}"
            self.say(f"generation {generation}: {status}")

    def _spent(self) -> str:
        search = self._session.search
        ledger, limits = self._session.state.checkpoints[-1].ledger, search.settings
        parts = [f"work {ledger.work:.1f}" + (f" of {limits.budget:g}" if limits.budget else "")]
        if limits.full_evals:
            parts.append(f"{ledger.full_evals} of {limits.full_evals} full")
        parts.append(count(ledger.candidates, "candidate"))
        if search.meter.spent.tokens:
            parts.append(count(search.meter.spent.tokens, "token"))
        return " · ".join(parts)

    def _share_used(self) -> float:
        search = self._session.search
        usage = search.driver.budget(search.latest).usage() | search.meter.usage()
        return max(spent / limit for spent, limit in usage.values())

    def _candidates(self) -> str:
        return fates_in_words(self._session.search.history.fates()) or "none yet"

    def _strategy(self) -> str:
        strategy = self._session.state.checkpoints[-1].memory.strategy
        text = strategy and f"{strategy.strategy_id} ({strategy.selectivity}): {one_line(strategy.text, 160)}"
        return text or ""
