"""What a run's artifacts say."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from evoalloc_core.base.text import fenced, number, plain
from evoalloc_core.records.tables import Decision, GenerationSummary, Notice, Row
from tasks.run.session import Session

ROWS_SHOWN = 40
_LONGEST = 50_000


@dataclass(frozen=True)
class Page:
    topic: str
    description: str
    content: str
    """Markdown."""


class Pages:
    """Follows a run's commits, from its beginning."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._decisions: deque[Decision] = deque(maxlen=ROWS_SHOWN)
        self._gains: deque[GenerationSummary] = deque(maxlen=ROWS_SHOWN)
        self._best_score: float | None = None
        self._warnings: dict[str, None] = {}
        writer = session.writer
        self.note([*writer.read(GenerationSummary), *writer.read(Decision), *writer.read(Notice)])

    def note(self, rows: Sequence[Row]) -> None:
        for row in rows:
            if isinstance(row, Decision) and not row.shadow:
                self._decisions.append(row)
            elif isinstance(row, Notice) and row.kind == "warning":
                self._warnings[row.text] = None
            elif isinstance(row, GenerationSummary) and row.best_score not in (None, self._best_score):
                self._gains.append(row)
                self._best_score = row.best_score

    def render(self) -> list[Page]:
        return [
            Page("progress", "The best score, and what has been spent.", self._progress()),
            Page("best-program", "The best program so far.", self._best_program()),
            Page("decisions", "The allocator's latest decisions, newest first.", self._latest_decisions()),
            Page("strategy", "The strategy in force.", self._strategy()),
        ]

    def _progress(self) -> str:
        state, run = self._session.state, self._session.run_row()
        latest, budget = state.checkpoints[-1], state.settings.budget
        ledger = latest.ledger
        facts = {
            "Generation": max(0, latest.generation),
            "Seed score": number(run.seed_score),
            "Best score": number(run.best_score),
            "Work": f"{ledger.work:,.1f}" + (f" of {budget:,g}" if budget else ""),
            "Candidates": f"{ledger.candidates:,}",
            "Full evaluations": f"{ledger.full_evals:,}",
            "Tokens": f"{ledger.tokens:,}",
            "Cost": "unknown" if ledger.unpriced else f"${ledger.cost:,.2f}",
        }
        gains = [(gain.generation, number(gain.best_score)) for gain in reversed(self._gains)]
        parts = [_table(list(facts), [list(facts.values())]), _table(("Generation", "New best"), gains)]
        if self._warnings:
            parts += ["### Warnings", code_block("\n\n".join(self._warnings))]
        return "\n\n".join(parts)

    def _best_program(self) -> str:
        run, codes = self._session.run_row(), self._session.search.codes
        if not run.best_id:
            return "No program has a score yet."
        return f"`{run.best_id}` scores {number(run.best_score)}.\n\n{code_block(codes[run.best_id])}"

    def _latest_decisions(self) -> str:
        """Not a table, whose cells Prefect reads as Markdown."""
        lines = (
            f"{d.candidate_id}  step {d.step}  {d.action}  {d.strategy_id or ''}\n"
            f"    {' '.join(d.reason[:500].split())}"
            for d in reversed(self._decisions)
        )
        return code_block("\n".join(lines)) if self._decisions else "There has been no decision yet."

    def _strategy(self) -> str:
        strategy = self._session.state.checkpoints[-1].memory.strategy
        if not strategy:
            return "No strategy is in force: the allocator is warming up, or follows a fixed rule."
        about = f"Drafted in generation {strategy.generation}, with {strategy.selectivity} selectivity."
        return f"### {strategy.strategy_id}\n\n{about}\n\n{code_block(strategy.text)}"


def code_block(text: str) -> str:
    """A Markdown code block that nothing in the text can close."""
    rest = f"\n\n{len(text) - _LONGEST:,} more characters are in the store." if len(text) > _LONGEST else ""
    return fenced(plain(text[:_LONGEST]), "text") + rest


def _table(heads: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [heads, ["---"] * len(heads), *rows])
