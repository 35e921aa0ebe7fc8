"""What a run's artifacts say."""

import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from evoalloc_core.analysis.compare.curves import Axis
from evoalloc_core.analysis.compare.headline import COST_NAMES, headline
from evoalloc_core.analysis.compare.metrics import Comparison
from evoalloc_core.analysis.savings import Savings, fates_in_words
from evoalloc_core.base.text import amount, count, fenced, number, plain
from evoalloc_core.programs import bundle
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
        decisions = islice((row for row in writer.newest(Decision) if not row.shadow), ROWS_SHOWN)
        self.note([*writer.read(GenerationSummary), *writer.read(Notice), *reversed(list(decisions))])

    def note(self, rows: Sequence[Row]) -> None:
        for row in rows:
            if isinstance(row, Decision) and not row.shadow:
                self._decisions.append(row)
            elif isinstance(row, Notice) and row.kind == "warning":
                self._warnings[in_plain_words(row.text)] = None
            elif isinstance(row, GenerationSummary) and self._is_gain(row):
                self._gains.append(row)
                self._best_score = row.best_score

    def _is_gain(self, row: GenerationSummary) -> bool:
        """A run-off can disqualify a best, and under `lag: auto` a generation may not know the latest."""
        search = self._session.search
        if search.settings.lag == "auto":
            return search.plan.beats(row.best_score, self._best_score)
        return row.best_score not in (None, self._best_score)

    def render(self, *, going: bool = False) -> list[Page]:
        return [
            Page("progress", "The best score, and what has been spent.", self._progress(going)),
            Page("best-program", "The best program so far.", self._best_program()),
            Page("decisions", "The allocator's latest decisions, newest first.", self._latest_decisions()),
            Page("strategy", "The strategy in force.", self._strategy()),
        ]

    def _progress(self, going: bool) -> str:
        state, run = self._session.state, self._session.run_row()
        latest, budget = state.checkpoints[-1], state.settings.budget
        ledger = latest.ledger
        spent = self._session.search.meter.spent  # with the requests since the last commit
        facts = {
            "Generation": max(0, latest.generation),
            "Seed score": number(run.seed_score),
            "Best score": number(run.best_score),
            "Work": f"{ledger.work:,.1f}" + (f" of {budget:,g}" if budget else ""),
            "Tokens": f"{spent.tokens:,}",
            "Models' cost": "unknown" if spent.unpriced else f"${spent.cost:,.2f}",
        }
        if limit := state.settings.full_evals:
            facts["Limit on full evaluations"] = f"{ledger.full_evals:,} of {limit:,} used"
        fates = self._session.search.driver.history_of(latest).fates()
        fates["repeated_or_unusable"] = ledger.candidates - sum(fates.values())
        candidates = f"**Candidates** {ledger.candidates:,} proposed: {fates_in_words(fates)}"
        gains = [(gain.generation, number(gain.best_score)) for gain in reversed(self._gains)]
        parts = [
            _table(list(facts), [list(facts.values())]),
            *([self._now()] if going else []),
            candidates.removesuffix(": "),
            _table(("Generation", "New best"), gains),
        ]
        if self._warnings:
            parts += ["### Warnings", code_block("\n\n".join(self._warnings))]
        return "\n\n".join(parts)

    def _now(self) -> str:
        session, search = self._session, self._session.search
        calls = count(search.evaluations.calls_made, "evaluator call")
        minutes = count(int(search.meter.seconds // 60), "minute")  # seconds would change every update
        return f"**Now** {session.activity} · {calls} · {minutes}"

    def _best_program(self) -> str:
        run, codes = self._session.run_row(), self._session.search.codes
        if not run.best_id:
            return "No program has a score yet."
        code, problem = codes[run.best_id], self._session.search.problem
        about = f"`{run.best_id}` scores {number(run.best_score)}."
        if len(code) > _LONGEST and problem.companions:
            seed = problem.unpack(problem.seeds[0])
            changed = {name: text for name, text in problem.unpack(code).items() if text != seed[name]}
            about += (
                f" It changes {len(changed):,} of the seed's {len(seed):,} files, and only those are shown."
            )
            code = "\n".join(f"==> {name} <==\n{text}" for name, text in changed.items())
        return f"{about}\n\n{code_block(bundle.for_reading(code))}"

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


def saving_page(savings: Savings) -> Page:
    """What the run has spent, beside what evaluating every candidate would have cost."""
    verdict, missed, (heads, *rows) = savings.verdict(), savings.missed(), savings.table()
    parts = [
        f"**{verdict.sentence}**" if verdict else None,
        f"Missed: {missed.figure.lower()} {missed.sentence}." if missed else None,
        _table(heads, rows),
        "Times are added up over workers and requests, and are not elapsed time. A dash is unknown.",
    ]
    return Page(
        "saving",
        "Cost and saving, updated once a minute, and less often in a long run.",
        "\n\n".join(filter(None, parts)),
    )


def comparison_page(results: Comparison) -> Page:
    """The arms in order of rank. A label is the user's text, so outside a code block each has a number."""
    arms = {arm.arm: arm for arm in results.arms}
    axis: Axis = "total_cost" if results.currency else "work"
    cost = f"Total cost, in {COST_NAMES[results.currency]}," if results.currency else "Work"
    rows, names = [], []
    for place, label in enumerate(results.ranking.order, 1):
        arm = arms[label]
        costs = amount(arm.to_match[axis].cost.value), amount(arm.spent[axis])
        rows.append([f"{place}. {label.partition(':')[0]}", number(arm.final.mean.value), *costs])
        names += [f"{place}. {label}"] if ":" in label else []
    heads = ("Allocator", "Final score", f"To reach {number(results.target)}", "A whole run")
    note = f"{cost} in the last two columns. Means over {count(len(results.seeds), 'seed')}."
    parts = [code_block("\n".join([headline(results), *names])), _table(heads, rows), note]
    return Page("comparison", "Which allocator leads.", "\n\n".join(parts))


def in_plain_words(message: str) -> str:
    """One of our messages, for where Prefect shows text as it is: names are in quotes, not in backticks."""
    return re.sub(
        r"(?<!`)`([^`\n]+)`(?!`)", r"“\1”", plain(message.replace("`--store`", "the field `store`"))
    )


def code_block(text: str) -> str:
    """A Markdown code block that nothing in the text can close."""
    rest = f"\n\n{len(text) - _LONGEST:,} more characters are in the store." if len(text) > _LONGEST else ""
    return fenced(plain(text[:_LONGEST]), "text") + rest


def _table(heads: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [heads, ["---"] * len(heads), *rows])
