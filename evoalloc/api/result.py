"""What a run gives its Python caller."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Result:
    """A finished run. Its totals include what it spent before a resume. Its counts leave out the seeds."""

    run_id: str
    stop_reason: str | None
    best_program: str | None = field(repr=False)
    """None if no program has a score."""
    best_path: Path | None
    """Its file in the store; a folder if it has several files."""
    best_score: float | None
    seed_score: float | None
    holdout_best_score: float | None
    holdout_seed_score: float | None
    candidates: int
    full_evals: int
    work: float
    tokens: int
    cost: float | None
    """US dollars; None if a model's price is unknown."""
