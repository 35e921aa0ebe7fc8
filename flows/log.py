"""A flow run's log: one line for each generation."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence

from prefect.logging import get_run_logger

from evoalloc_core.analysis.savings import fate_of, fates_in_words
from evoalloc_core.base.text import count, duration, money, number
from evoalloc_core.records.tables import Candidate, Case, GenerationSummary, Row
from tasks.run.session import Session


def generation_log(session: Session) -> Callable[[Sequence[Row]], None]:
    """Inside a flow: a listener that writes to that flow's log, from whichever task commits."""
    # A level of its own, as the command line keeps Prefect's line for each task out of the log.
    log = get_run_logger().getChild("generations")  # type: ignore[union-attr]
    log.setLevel(logging.INFO)
    best_id = session.search.latest.best_id

    def note(rows: Sequence[Row]) -> None:
        nonlocal best_id
        before, best_id = best_id, session.state.checkpoints[-1].best_id
        for row in rows:
            if isinstance(row, GenerationSummary):
                best = f"{'new best' if before and best_id != before else 'best'} {number(row.best_score)}"
                parts = [f"{best} ({best_id})" if best_id else "no score", _fates(rows), *_spent(session)]
                parts += (
                    [f"{len(front):,} on the front"] if (front := session.state.checkpoints[-1].front) else []
                )
                log.info("Generation %d, %s: %s", row.generation, duration(row.seconds), " · ".join(parts))

    return note


def _fates(rows: Sequence[Row]) -> str:
    fates = Counter(fate_of(row) for row in rows if isinstance(row, Case))
    fates["repeated_or_unusable"] = sum(isinstance(row, Candidate) for row in rows) - fates.total()
    return fates_in_words(fates) or "no candidate"


def _spent(session: Session) -> list[str]:
    ledger, budget = session.state.checkpoints[-1].ledger, session.state.settings.budget
    work = f"work {ledger.work:,.1f}" + (f" of {budget:,g}" if budget else "")
    return [work, count(ledger.tokens, "token"), money(ledger.known_cost)] if ledger.tokens else [work]
