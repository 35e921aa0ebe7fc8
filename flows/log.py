"""A flow run's log: one line for each commit."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from contextvars import copy_context

from prefect.logging import get_run_logger

from evoalloc_core.analysis.savings import fate_of, fates_in_words
from evoalloc_core.base.text import count, duration, money, number, one_line
from evoalloc_core.budget.ledger import Ledger
from evoalloc_core.records.tables import Candidate, Case, GenerationSummary, Row, Steering
from evoalloc_core.search.checkpoint import Checkpoint
from evoalloc_core.search.steering import in_words
from tasks.run.session import Session


def generation_log(session: Session) -> Callable[[Sequence[Row]], None]:
    """Inside a flow: a listener that writes to that flow's log, from whichever task commits."""
    # A level of its own, as the command line keeps Prefect's line for each task out of the log.
    log = get_run_logger().getChild("generations")  # type: ignore[union-attr]
    log.setLevel(logging.INFO)
    best_id = session.search.opened.best_id

    def note(rows: Sequence[Row], latest: Checkpoint) -> None:
        nonlocal best_id
        is_new, best_id = best_id not in (None, latest.best_id), latest.best_id
        summary = next((row for row in rows if isinstance(row, GenerationSummary)), None)
        if first := summary or next((row for row in rows if isinstance(row, Case)), None):
            best = number(session.search.score(best_id))
            parts = [
                f"{'new ' * is_new}best {best} ({best_id})" if best_id else "no score",
                *([f"{len(latest.front):,} on the front"] if latest.front else []),
                _fates(rows),
                spent_in_words(latest.ledger, session.state.settings.budget),
                *(one_line(in_words(row), 300) for row in rows if isinstance(row, Steering)),
            ]
            took = duration(summary.seconds) if summary else "in part"
            log.info("Generation %d, %s: %s", first.generation, took, " · ".join(parts))

    for commit in session.head_start.commits:
        note(*commit)
    context = copy_context()  # a generation that began ahead of the flow does not know of its server
    return lambda rows: context.copy().run(note, rows, session.state.checkpoints[-1])


def _fates(rows: Sequence[Row]) -> str:
    fates = Counter(fate_of(row) for row in rows if isinstance(row, Case))
    fates["repeated_or_unusable"] = sum(isinstance(row, Candidate) for row in rows) - fates.total()
    return fates_in_words(fates) or "no candidate"


def spent_in_words(ledger: Ledger, budget: float | None) -> str:
    """A coding agent may report a cost and no tokens, or neither."""
    work = f"work {ledger.work:,.1f}" + (f" of {budget:,g}" if budget else "")
    tokens = [count(ledger.tokens, "token")] if ledger.tokens else []
    cost = [money(ledger.known_cost)] if tokens or ledger.agent_calls else []
    return " · ".join([work, *tokens, *cost])
