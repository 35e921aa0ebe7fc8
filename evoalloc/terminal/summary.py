"""One run summed up: what `show` prints, and `run` at its end."""

import json
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from evoalloc.terminal.parts import facts_table, path_name, say, tally
from evoalloc_core.base.direction import exceeds, sign_of
from evoalloc_core.base.errors import SEED_FAILED
from evoalloc_core.base.text import count, duration, money, number, one_line, plain
from evoalloc_core.records.tables import Run
from storage.query import select
from storage.store import Store
from storage.views import RECONSIDERED

STATUS_STYLES = {"running": "cyan", "completed": "green", "failed": "red", "interrupted": "yellow"}

_JSON_KEYS = (
    *("status", "stop_reason", "error", "problem", "allocator", "seed", "direction"),
    *("seed_score", "best_score", "best_id", "holdout_seed_score", "holdout_best_score"),
    *("noisy", "final_repeats", "best_low", "best_high", "gain_low", "gain_high"),
    *("hidden_bests", "hidden_low", "hidden_high"),
    *("generations", "candidates", "full_evals", "work", "tokens", "cost", "seconds"),
)
_WARNINGS_SHOWN = 5


@dataclass(frozen=True)
class Exploration:
    """What became of the candidates that the allocator turned down."""

    denied: int
    explored: int
    new_bests: int
    beat_parent: int


@dataclass(frozen=True)
class Reopened:
    """The denials that got another episode."""

    denials: int = 0
    reconsidered: int = 0
    """Those that leftover budget reopened. The rest were proposed again."""
    new_bests: int = 0


@dataclass(frozen=True)
class Failures:
    """The proposals that had no usable edit, or that the evaluator failed."""

    candidates: int = 0
    commonest: str | None = None
    with_commonest: int = 0


@dataclass(frozen=True)
class Summary:
    """A run's row, and what its other tables add."""

    run_id: str
    store: Store
    run: Run
    best_path: Path | None
    decisions: dict[str, int]
    """How many proposals past the screen got each sequence of decisions, commonest first."""
    exploration: Exploration
    strategy: str | None
    warnings: list[str]
    reopened: Reopened = field(default_factory=Reopened)
    failures: Failures = field(default_factory=Failures)
    evaluation_seconds: float = 0.0
    """What `run.work` took, over all workers."""
    seconds_saved: float = 0.0

    @property
    def past_screen(self) -> int:
        return sum(self.decisions.values())

    def to_json(self) -> dict[str, Any]:
        return {
            "run_id": self.run_id,
            **{key: getattr(self.run, key) for key in _JSON_KEYS},
            "best_path": self.best_path and str(self.best_path),
            "past_screen": self.past_screen,
            "paths": self.decisions,
            "exploration": vars(self.exploration),
            "reopened": vars(self.reopened),
            "failures": vars(self.failures),
            "evaluation_seconds": self.evaluation_seconds,
            "seconds_saved": self.seconds_saved,
            "strategy": self.strategy,
            "warnings": self.warnings,
        }


def summarise(store: Store, run_id: str) -> Summary:
    """Read a run's summary from its tables."""
    (row,) = select(
        store,
        f"""
        SELECT *,
            (SELECT list((path, n)) FROM (
                SELECT path, count(*) AS n FROM episodes
                WHERE cause IS DISTINCT FROM 'seed' AND NOT {RECONSIDERED} GROUP BY path
            )) AS decisions,
            (SELECT [
                count(*), count(*) FILTER (explored), count(*) FILTER (new_best),
                count(*) FILTER (beat_parent AND new_best IS NOT true)
            ] FROM counterfactuals c ANTI JOIN episodes e ON e.reopens = c.candidate_id) AS exploration,
            (SELECT [count(*), count(*) FILTER {RECONSIDERED}, count(*) FILTER (outcome = 'new_best')]
                FROM episodes WHERE reopens IS NOT NULL) AS reopened,
            (SELECT (sum(candidates)::BIGINT, first(cause ORDER BY candidates DESC, cause), max(candidates))
                FROM failures WHERE NOT seeds HAVING count(*)) AS failed,
            (SELECT sum(seconds) FROM evaluations WHERE cause NOT IN ('seed', 'holdout')) AS evaluating,
            (SELECT seconds FROM seconds_saved) AS saved,
            (SELECT arg_max(printf('%s (%s selectivity): %s', strategy_id, selectivity, text), generation)
                FROM strategies WHERE status = 'active') AS strategy,
            (SELECT list(text ORDER BY generation) FROM notices WHERE kind = 'warning') AS warnings
        FROM runs
        """,
        run_id=run_id,
    ).records()
    row["started_at"] = f"{row['started_at'].isoformat()}+00:00"
    return Summary(
        run_id=run_id,
        store=store,
        run=Run(**{each.name: row[each.name] for each in fields(Run) if each.name in row}),
        best_path=_best_path(store.run_folder(run_id) / "best"),
        decisions=_by_name(row["decisions"] or []),
        exploration=Exploration(*row["exploration"]),
        reopened=Reopened(*row["reopened"]),
        failures=Failures(*row["failed"] or ()),
        evaluation_seconds=row["evaluating"] or 0.0,
        seconds_saved=row["saved"] or 0.0,
        strategy=row["strategy"],
        warnings=list(dict.fromkeys(row["warnings"] or [])),
    )


def print_summary(summary: Summary, console: Console) -> None:
    """Print a summary, ending with what to type next."""
    run = summary.run
    reason = f" ({run.stop_reason})" if run.stop_reason and not run.error else ""
    status = (run.status + plain(reason), f"bold {STATUS_STYLES.get(run.status, '')}")
    console.print(Text.assemble((summary.run_id, "bold"), "  ", status))
    about = [run.problem, run.allocator, f"seed {run.seed}", count(run.generations, "generation")]
    console.print(Text(plain(" · ".join([*about, duration(run.seconds)])), "dim"), end="\n\n")

    styles = {"Error": "red", "Failed": "yellow", "Warning": "yellow"}
    console.print(facts_table((label, text, styles.get(label, "")) for label, text in _facts(summary)))
    print_next(_next_commands(summary), summary.store, console)


def print_next(commands: Iterable[str], store: Store, console: Console) -> None:
    """Suggest `evoalloc` commands, each with the flag that it needs to find this store."""
    flag = "" if store.is_default else f" --store {shlex.quote(str(store.root))}"
    say(console, "\nNext", "bold")
    for command in commands:
        say(console, f"  evoalloc {command}{flag}", "cyan")


def _facts(summary: Summary) -> Iterator[tuple[str, str]]:
    run, found = summary.run, summary.exploration
    if run.error:
        yield "Error", run.error
    yield "Best", _gain(run, run.seed_score, run.best_score)
    if run.noisy and run.best_id:
        yield "", _noise_note(run)
    if run.holdout_best_score is not None:
        yield "Holdout", _gain(run, run.holdout_seed_score, run.holdout_best_score)
    yield from _work(summary)
    if summary.decisions:
        yield "Paths", tally(summary.decisions)
    if run.tokens:
        yield "Models", f"{count(run.tokens, 'token')}, {money(run.cost)}"
    if found.explored:
        finds = f"{count(found.new_bests, 'new best')}, {found.beat_parent:,} more beat their parent"
        yield "Explored", f"{found.explored:,} of {found.denied:,} denied: {finds}{_hidden(run)}"
    elif found.denied or (run.hidden_bests is None and run.stop_reason):
        yield "Explored", "none of the denied, so how many new bests they hid is unknown"
    if (again := summary.reopened).denials:
        spare = f", {again.reconsidered:,} of them with leftover budget" if again.reconsidered else ""
        yield "Reopened", f"{count(again.denials, 'denial')}{spare}: {count(again.new_bests, 'new best')}"
    if summary.strategy:
        yield "Strategy", one_line(summary.strategy, 260)
    for warning in summary.warnings[-_WARNINGS_SHOWN:]:
        yield "Warning", one_line(warning, 400)
    if (earlier := len(summary.warnings) - _WARNINGS_SHOWN) > 0:
        yield "", f"{count(earlier, 'earlier warning')} in the table `notices`"


def _work(summary: Summary) -> Iterator[tuple[str, str]]:
    run, failed, passed = summary.run, summary.failures, count(summary.past_screen, "candidate")
    ratio = f", {summary.past_screen / run.work:,.1f} a unit" if run.work and summary.past_screen else ""
    yield "Work", f"{number(round(run.work, 2))} units for {passed} past the screen{ratio}"
    yield "", f"{run.candidates:,} proposed, {count(run.full_evals, 'full evaluation')}"
    if summary.seconds_saved >= 1:
        spent, saved = duration(summary.evaluation_seconds), duration(summary.seconds_saved)
        yield "", f"{spent} of evaluation; denials saved about {saved}"
    if failed.commonest and 2 * failed.candidates > run.candidates > 0:
        share = f"{min(failed.candidates, run.candidates):,} of {count(run.candidates, 'candidate')}"
        yield "Failed", f"{share}; {failed.with_commonest:,} with {one_line(failed.commonest, 300)}"


def _noise_note(run: Run) -> str:
    timed = json.loads(run.config or "{}").get("evaluation", {}).get("timing")
    if timed and run.best_score == run.seed_score:
        return "No candidate was shown to be over 2% faster."
    if not run.final_repeats:
        return "Scores are noisy, and this one helped to choose the program, so it may be luck."
    fresh = count(run.final_repeats, "fresh evaluation")
    text = f"timed in turns with the seed, in {fresh}" if timed else f"from {fresh} after a noisy search"
    if run.best_low is not None:
        text += f"; 90% interval {number(run.best_low)} to {number(run.best_high)}"
    if run.gain_low is not None and run.gain_high is not None and run.best_score != run.seed_score:
        text += f", gain {number(run.gain_low)} to {number(run.gain_high)}"
        text += ", which is within noise" if run.gain_low <= 0 <= run.gain_high else ""
    return text


def _hidden(run: Run) -> str:
    if run.hidden_bests is None:
        return ""
    span = f"90% interval {run.hidden_low} to {run.hidden_high}"
    return f"; the rest hid about {count(run.hidden_bests, 'new best')} ({span})"


def _gain(run: Run, seed: float | None, best: float | None) -> str:
    if best is None:
        return "no program has a score"
    if seed is None:
        return f"{number(best)}; the seed has no score"
    if not gain_of(run, seed, best):
        return f"{number(best)}, the same as the seed"
    return f"{number(best)}, {change(run, seed, best)} than the seed's {number(seed)}"


def gain_of(run: Run, seed: float, best: float) -> float:
    """Positive when better, and 0 when the two differ only by rounding."""
    return sign_of(run.direction) * (best - seed) if exceeds(best, seed) or exceeds(-best, -seed) else 0.0


def change(run: Run, seed: float, best: float) -> str:
    """How the best score differs from the seed's, as in `2.5% better`."""
    if not (gain := gain_of(run, seed, best)):
        return "No change"
    size = f"{abs(gain / seed):,.1%}" if seed and abs(gain / seed) >= 0.001 else number(abs(gain))
    return f"{size} {'better' if gain > 0 else 'worse'}"


def _next_commands(summary: Summary) -> Iterator[str]:
    if (summary.run.error or "").startswith(SEED_FAILED):
        from tasks.run.state import Definition  # slow to import, and seldom needed

        problem = Definition.load(summary.store.run_folder(summary.run_id)).problem
        yield f"check {shlex.quote(str(problem.folder))}"
    if summary.run.status in ("failed", "interrupted"):
        yield f"resume {summary.run_id}"
    if summary.run.best_id:
        yield f"best {summary.run_id}"
    yield f"report {summary.run_id}"
    yield f"sql \"from progress where run_id = '{summary.run_id}' order by generation\""


def _by_name(counted: list[tuple[list[str], int]]) -> dict[str, int]:
    totals = Counter[str]()
    for path, n in counted:
        totals[path_name(path)] += n
    return dict(sorted(totals.items(), key=lambda item: (-item[1], item[0])))


def _best_path(folder: Path) -> Path | None:
    kept = [path for path in folder.glob("[!.]*") if path.name != "__pycache__"]
    return None if not kept else kept[0] if len(kept) == 1 and kept[0].is_file() else folder
