"""What a run has spent, and how much more its limits allow."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from evoalloc_core.records.tables import Candidate, Decision, Evaluation, LlmCall, Row


@dataclass(frozen=True)
class Ledger:
    """Totals over rows. Seeds and the holdout count toward none."""

    candidates: int = 0
    usable: int = 0
    """Candidates past the screen."""
    decisions: int = 0
    fallbacks: int = 0
    full_evals: int = 0
    work: float = 0.0
    tokens: int = 0
    cost: float = 0.0
    unpriced: int = 0
    """Requests that used tokens at an unknown price."""

    def after(self, rows: Iterable[Row]) -> "Ledger":
        totals = dict(vars(self))
        for row in rows:
            if isinstance(row, Candidate) and row.operator != "seed":
                totals["candidates"] += 1
                totals["usable"] += row.screen == "passed"
            elif isinstance(row, Decision):
                totals["decisions"] += 1
                totals["fallbacks"] += row.fallback
            elif isinstance(row, Evaluation) and row.cause not in ("seed", "holdout"):
                totals["full_evals"] += row.fidelity == "full"
                totals["work"] += row.work
            elif isinstance(row, LlmCall):
                totals["tokens"] += (tokens := row.input_tokens + row.output_tokens)
                totals["cost"] += row.cost or 0.0
                totals["unpriced"] += row.cost is None and tokens > 0
        return Ledger(**totals)


@dataclass(frozen=True)
class Budget:
    """A ledger against the limits on work and counts."""

    spent: Ledger
    work: float | None = None
    full_evals: int | None = None
    candidates: int | None = None

    def reserving(self, episodes: int, repeats: int = 0) -> "Budget":
        """As it would stand if that many more episodes, and repeats, each took their whole unit."""
        spent = self.spent
        return replace(
            self,
            spent=replace(
                spent,
                candidates=spent.candidates + episodes,
                full_evals=spent.full_evals + episodes + repeats,
                work=spent.work + episodes + repeats,
            ),
        )

    def evaluations_left(self, most: int) -> int:
        """How many more full evaluations there is room for, up to `most`."""
        return min([most, *replace(self, candidates=None).left().values()])

    def left(self) -> dict[str, int]:
        """For each limit that is set, how many more episodes it has room for."""
        pairs = {
            "budget": (self.work, self.spent.work),
            "full_evals": (self.full_evals, self.spent.full_evals),
            "max_candidates": (self.candidates, self.spent.candidates),
        }
        return {
            name: max(0, math.floor(limit - spent + 1e-9))
            for name, (limit, spent) in pairs.items()
            if limit is not None
        }
