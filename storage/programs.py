"""Looking up one of a run's programs."""

import hashlib
from dataclasses import dataclass

from evoalloc_core.base.errors import BadInput, EvoAllocError
from evoalloc_core.base.text import one_line
from storage.duck import literal
from storage.query import select
from storage.store import Store

_PROGRAMS = """
    SELECT c.run_id, candidate_id, c.generation, if(candidate_id = best_id, r.best_score, score) AS score,
        code, CASE
            WHEN score IS NOT NULL OR (c.generation = 0 AND c.slot = 0) THEN NULL
            WHEN screen != 'passed' THEN 'it was screened out (' || screen || ')'
            WHEN violation IS NOT NULL THEN 'it breaks a constraint'
            WHEN outcome = 'invalid' THEN 'it failed'
            ELSE 'it was not evaluated in full'
        END AS refusal
    FROM runs r, candidates c LEFT JOIN episodes e USING (candidate_id)
"""
_BEST = """
    SELECT c.run_id, candidate_id, generation, best_score AS score, code
    FROM runs r JOIN candidates c ON candidate_id = best_id
"""


@dataclass(frozen=True)
class ScoredProgram:
    """A candidate that has a score. The first seed needs none, as it undoes `best --apply`."""

    run_id: str
    candidate_id: str
    generation: int
    score: float | None
    code: str


def scored_program(store: Store, run_id: str, candidate_id: str | None = None) -> ScoredProgram:
    """That candidate, or else the run's best."""
    if candidate_id is None:
        if not (found := select(store, _BEST, run_id=run_id).rows):
            raise EvoAllocError(
                f"No program of {run_id} has a score yet. {store.command('show', run_id)} says more."
            )
        return ScoredProgram(*found[0])
    name = one_line(candidate_id, 100)
    found = select(store, f"{_PROGRAMS} WHERE candidate_id = {literal(name)}", run_id=run_id).rows
    scored = f"select candidate_id, score from episodes where run_id = '{run_id}' and score is not null"
    way_out = f'Choose one of these: evoalloc sql "{scored}"{store.flag}'
    if not found:
        raise BadInput(f"Run {run_id} has no candidate {name!r}. {way_out}")
    *facts, refusal = found[0]
    if refusal:
        raise BadInput(f"The candidate {name} has no score: {refusal}. {way_out}")
    return ScoredProgram(*facts)


def program_with(store: Store, run_id: str, code: str) -> ScoredProgram | None:
    """The first candidate with a score that has this text, but for newlines at its end."""
    digest = hashlib.sha256(code.rstrip("\n").encode()).hexdigest()
    sql = f"{_PROGRAMS} WHERE score IS NOT NULL AND sha256(rtrim(code, chr(10))) = '{digest}'"
    found = select(store, f"{sql} ORDER BY c.generation, c.slot LIMIT 1", run_id=run_id).rows
    return ScoredProgram(*found[0][:-1]) if found else None
