"""Making finished episodes into cases: a noisy score is confirmed, and a front judges what joins it."""

from collections.abc import Callable, Sequence
from functools import partial

from evoalloc_core.allocation.episode import Episode
from evoalloc_core.allocation.outcome import case_of, rows_of
from evoalloc_core.budget.ledger import Ledger
from evoalloc_core.budget.limits import Budget
from evoalloc_core.evaluation.trial import Opener
from evoalloc_core.records.tables import Case, Row
from evoalloc_core.search.checkpoint import Checkpoint
from evoalloc_core.search.noise.confirmation import confirm_bests, with_revised
from evoalloc_core.search.noise.speedups import confirm_speedups, unpaired
from evoalloc_core.search.search import Search


def settled(
    search: Search,
    known: Checkpoint,
    finished: Sequence[Episode],
    reserved: int,
    opener: Callable[..., Opener],
) -> tuple[list[Case], list[Row]]:
    """Their cases and rows. `reserved` full evaluations pay for the episodes and for confirming."""
    plan, best = search.plan, search.history.get(known.best_id)
    cases, rows = list(map(case_of, finished)), [row for each in finished for row in rows_of(each)]
    if known.noisy:
        counted = reserved if search.settings.full_evals else None
        room = Budget(Ledger().after(rows), reserved, counted).evaluations_left(max(0, reserved))
        if plan.timing:
            rows += unpaired(each.trial for each in finished)
            cases, rows = confirm_speedups(plan, best, cases, rows, room, partial(opener, best=best))
        else:
            cases, rows = confirm_bests(plan, cases, rows, room, opener)
    if known.front:
        front = search.driver.front(known)
        judged = {case.candidate_id: front.judged(case) for case in cases if case.score is not None}
        cases, rows = with_revised(plan, cases, rows, judged)
    return cases, rows
