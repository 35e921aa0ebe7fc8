"""The ablation in which explored candidates join the search, but no allocator learns how they did."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby
from operator import attrgetter

from evoalloc_core.allocation.allocator import Situation
from evoalloc_core.allocation.cases import History
from evoalloc_core.allocation.episode import outcome_of
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.records.tables import Case


def masked(situation: Situation, candidate_ids: Iterable[str]) -> Situation:
    """What the allocator is given of the true situation, whose cases are among these ids."""
    if not situation.settings.hide_explored:
        return situation
    cases = filter(None, map(situation.history.get, tuple(candidate_ids)))
    history, best, plan = History(), None, situation.plan
    for _, generation in groupby(
        sorted(cases, key=attrgetter("generation", "slot")), attrgetter("generation")
    ):
        veiled = [_masked_case(case, history.get(case.parent_id), best, plan) for case in generation]
        history.extend(veiled)
        for case in veiled:
            if plan.beats(case.score, best.score if best else None):
                best = case
    return replace(situation, history=history, best=best)


def _masked_case(case: Case, parent: Case | None, best: Case | None, plan: Plan) -> Case:
    """A hidden score would also show as a later case's parent or best, and in its outcome."""
    if case.cause == "explore":
        case = replace(
            case,
            cause=None,
            outcome=None,
            score=None,
            work=case.partial_work,
            confirmations=0,
            units=(),
            unit_scores=(),
            metrics={},
            feedback="",
        )
    parent_score, best_score = (known.score if known else None for known in (parent, best))
    if case.cause == "seed" or (parent_score, best_score) == (case.parent_score, case.best_score):
        return case
    outcome = case.outcome if case.score is None else outcome_of(plan, case.score, parent_score, best_score)
    return replace(case, parent_score=parent_score, best_score=best_score, outcome=outcome)
