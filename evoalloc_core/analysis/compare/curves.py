"""A run, reduced to what a comparison needs of it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from evoalloc_core.budget.ledger import Ledger
from evoalloc_core.records.tables import Case, GenerationSummary, Row

Axis = Literal["work", "full_evals", "tokens", "candidates", "seconds"]
AXES: tuple[Axis, ...] = ("work", "full_evals", "tokens", "candidates", "seconds")
ENDINGS = {"FULL_EVAL": "full", "CONTINUE_TO_FULL": "continued", "STOP": "stopped", "DISCARD": "discarded"}
"""The actions that can end an episode, and their names in the results."""


@dataclass(frozen=True)
class Point:
    """The best so far and the running totals, once a whole generation is paid for."""

    best: float | None
    work: float = 0.0
    full_evals: int = 0
    tokens: int = 0
    candidates: int = 0
    seconds: float = 0.0


@dataclass(frozen=True)
class Curve:
    seed: int
    points: Sequence[Point]
    """One for each generation, that of the seeds first."""
    holdout: float | None = None
    endings: Mapping[str, int] = field(default_factory=dict)
    reported: float | None = None
    """The run's own `best_score`, where that may differ from the end of the curve."""

    @property
    def scores(self) -> list[float]:
        return [point.best for point in self.points if point.best is not None]

    @property
    def final(self) -> float:
        return self.scores[-1] if self.reported is None else self.reported

    @classmethod
    def from_rows(cls, seed: int, rows: Iterable[Row], holdout: float | None = None) -> "Curve":
        """For a search that kept no store."""
        by_generation: dict[int, list[Row]] = defaultdict(list)
        for row in rows:
            by_generation[row.generation].append(row)
        spent, seconds, points, endings = Ledger(), 0.0, [], list[str]()
        for _, own in sorted(by_generation.items()):
            spent = spent.after(own)
            endings += [row.path[-1] for row in own if isinstance(row, Case) and row.path]
            for row in own:
                if isinstance(row, GenerationSummary):
                    seconds += row.seconds
                    totals = (spent.work, spent.full_evals, spent.tokens, spent.candidates, seconds)
                    points.append(Point(row.best_score, *totals))
        return cls(seed, points, holdout, count_endings(endings))


def count_endings(actions: Iterable[str]) -> dict[str, int]:
    """How many episodes ended in each way. One that a limit cut short is not counted."""
    return dict(Counter(ENDINGS[action] for action in actions if action in ENDINGS))
