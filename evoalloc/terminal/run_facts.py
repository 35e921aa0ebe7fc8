"""One run summed up from its tables: the facts behind `show`, `--json` and the top of the report."""

from collections import Counter
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from evoalloc_core.analysis.savings import Savings
from evoalloc_core.records.tables import Run, Steering
from storage.query import select
from storage.savings import read_savings
from storage.steering import read_steering
from storage.store import Store
from storage.views.spending import CHARGED, RECONSIDERED, USERS_OWN

_JSON_KEYS = (
    *("status", "stop_reason", "error", "problem", "allocator", "seed", "direction"),
    *("seed_score", "best_score", "best_id", "holdout_seed_score", "holdout_best_score"),
    *("noisy", "final_repeats", "best_low", "best_high", "gain_low", "gain_high"),
    *("hidden_bests", "hidden_low", "hidden_high"),
    *("generations", "candidates", "full_evals", "work", "tokens", "cost", "seconds", "waiting_seconds"),
)
_ACTIONS = {
    "FULL_EVAL": "full",
    "PARTIAL_EVAL": "partial",
    "DISCARD": "discarded",
    "CONTINUE_TO_FULL": "full",
    "STOP": "stopped",
}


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
    savings: Savings
    decisions: dict[str, int]
    """How many proposals past the screen got each sequence of decisions, commonest first. A denied one may
    have been evaluated all the same."""
    exploration: Exploration
    strategy: str | None
    warnings: list[str]
    reopened: Reopened = field(default_factory=Reopened)
    failures: Failures = field(default_factory=Failures)
    evaluation_seconds: float = 0.0
    """What `run.work` took, over all workers."""
    steering: list[Steering] = field(default_factory=list)
    """The user's requests, oldest first, with those that still wait."""
    front: list[dict[str, Any]] = field(default_factory=list)
    """With several objectives: the `candidate_id` and the `objectives` of each member, by score."""

    @property
    def seconds_saved(self) -> float:
        return self.savings.costs("seconds").saved or 0.0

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
            "savings": self.savings.row,
            "strategy": self.strategy,
            "warnings": self.warnings,
            "steering": [{k: v for k, v in vars(each).items() if k != "code"} for each in self.steering],
            "front": self.front,
        }


def summarise(store: Store, run_id: str) -> Summary:
    """Read a run's summary from its tables."""
    (row,) = select(
        store,
        f"""
        SELECT *,
            (SELECT list((path, n)) FROM (
                SELECT path, count(*) AS n FROM episodes
                WHERE cause IS DISTINCT FROM 'seed' AND NOT {RECONSIDERED} AND NOT {USERS_OWN} GROUP BY path
            )) AS decisions,
            (SELECT [
                count(*), count(*) FILTER (explored), count(*) FILTER (new_best),
                count(*) FILTER (beat_parent AND new_best IS NOT true)
            ] FROM counterfactuals c ANTI JOIN episodes e ON e.reopens = c.candidate_id) AS exploration,
            (SELECT [count(*), count(*) FILTER {RECONSIDERED}, count(*) FILTER (outcome = 'new_best')]
                FROM episodes WHERE reopens IS NOT NULL) AS reopened,
            (SELECT (sum(candidates)::BIGINT, first(cause ORDER BY candidates DESC, cause), max(candidates))
                FROM failures WHERE NOT seeds HAVING count(*)) AS failed,
            (SELECT sum(seconds) FROM evaluations WHERE {CHARGED}) AS evaluating,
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
        savings=read_savings(store, run_id),
        decisions=_by_name(row["decisions"] or []),
        exploration=Exploration(*row["exploration"]),
        reopened=Reopened(*row["reopened"]),
        failures=Failures(*row["failed"] or ()),
        evaluation_seconds=row["evaluating"] or 0.0,
        strategy=row["strategy"],
        steering=read_steering(store, run_id),
        warnings=list(dict.fromkeys(row["warnings"] or [])),
        front=_front(store, run_id) if row["front"] else [],
    )


def _front(store: Store, run_id: str) -> list[dict[str, Any]]:
    members = "SELECT candidate_id, objectives FROM pareto JOIN runs USING (run_id)"
    return select(store, f"{members} ORDER BY list_position(front, candidate_id)", run_id=run_id).records()


def _by_name(counted: list[tuple[list[str], int]]) -> dict[str, int]:
    """Counts by names such as `partial then full`, in which a repeated action is named once."""
    totals = Counter[str]()
    for path, n in counted:
        totals[" then ".join(dict.fromkeys(_ACTIONS[action] for action in path)) or "undecided"] += n
    return dict(sorted(totals.items(), key=lambda item: (-item[1], item[0])))


def _best_path(folder: Path) -> Path | None:
    kept = [path for path in folder.glob("[!.]*") if path.name != "__pycache__"]
    return None if not kept else kept[0] if len(kept) == 1 and kept[0].is_file() else folder
