"""Masking, an ablation: explored candidates join the search, but the allocator never learns how they did."""

from dataclasses import replace
from itertools import groupby
from operator import attrgetter

from evoalloc_core.allocation.allocator import Situation
from evoalloc_core.allocation.cases import History
from evoalloc_core.allocation.outcome import outcome_of
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.records.tables import Case


def masked(situation: Situation) -> Situation:
    """The situation as the allocator is shown it. Only `allocator.hide_explored` changes it."""
    if not situation.settings.hide_explored:
        return situation
    history, best, plan = History({}), None, situation.plan
    front = situation.front and replace(situation.front, members=())
    for _, generation in groupby(situation.history.all(), attrgetter("generation")):
        shown = [_masked_case(case, history.get(case.parent_id), best, plan) for case in generation]
        if front:
            shown, front = list(map(front.judged, shown)), front.including(shown)
        history.extend(shown)
        for case in shown:
            if plan.beats(case.score, best.score if best else None):
                best = case
    return replace(situation, history=history, best=best, front=front)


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
            unit_feedback=(),
            call_seconds=None,
            timed_out=False,
            violation=None,
            margin=None,
            unit_objectives={},
        )
    parent_score, best_score = (known.score if known else None for known in (parent, best))
    if case.cause == "seed" or (parent_score, best_score) == (case.parent_score, case.best_score):
        return case
    outcome = case.outcome if case.score is None else outcome_of(plan, case.score, parent_score, best_score)
    return replace(case, parent_score=parent_score, best_score=best_score, outcome=outcome)
