"""A would-be best is evaluated afresh, and the fresh score replaces the one that drew attention to it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from statistics import mean

from evoalloc_core.allocation.outcome import outcome_of
from evoalloc_core.evaluation.details import with_details
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.trial import Evidence, Opener, Trial
from evoalloc_core.records.tables import Case, Cause, Counterfactual, Row

CONFIRMATIONS = 2
FIRST_RERUN = 2
"""Rerun 1 is the seed's probe for noise."""


def confirm_bests(
    plan: Plan, cases: Sequence[Case], rows: Sequence[Row], room: int, opener_of: Callable[[str], Opener]
) -> tuple[list[Case], list[Row]]:
    """A generation's cases and rows after at most `room` full evaluations, the most promising first."""
    claims = [case for case in cases if case.outcome == "new_best"]
    bar, revised, more = claims[0].best_score if claims else None, dict[str, Case](), list[Row]()
    for claim in sorted(claims, key=lambda case: -plan.sign * (case.score or 0)):
        if room <= 0 or not plan.beats(claim.score, bar):
            break
        case, paid = confirm(plan, claim, bar, min(room, CONFIRMATIONS), opener_of(claim.candidate_id))
        revised[case.candidate_id], room = case, room - max(1, case.confirmations)
        more += paid
        if case.confirmations and plan.beats(case.score, bar):
            bar = case.score
    cases, rows = with_revised(plan, cases, rows, revised)
    return cases, [*rows, *more]


def with_revised(
    plan: Plan, cases: Sequence[Case], rows: Sequence[Row], revised: Mapping[str, Case]
) -> tuple[list[Case], list[Row]]:
    """A generation's cases and rows, once some cases have new scores."""

    def corrected(row: Row) -> Row:
        if not isinstance(row, Counterfactual) or not (case := revised.get(row.candidate_id)):
            return row
        gained = plan.beats(case.score, case.parent_score)
        return replace(row, score=case.score, new_best=case.outcome == "new_best", beat_parent=gained)

    return [revised.get(case.candidate_id, case) for case in cases], list(map(corrected, rows))


def confirm(
    plan: Plan, case: Case, bar: float | None, most: int, opener: Opener, cause: Cause = "confirm"
) -> tuple[Case, list[Row]]:
    """Repeat while the fresh scores beat `bar`. A failure on a repeat makes the candidate invalid."""
    trials, fresh = list[Trial](), list[tuple[float, ...]]()
    for number in range(most):
        trial = Trial(case.candidate_id, case.generation, plan, rerun=FIRST_RERUN + number).run(opener, cause)
        trials.append(trial)
        if trial.cut:
            break
        evidence = trial.evidence()
        case = replace(case, confirmations=number + 1, metrics=evidence.metrics, feedback=evidence.feedback)
        if evidence.failed:
            case = with_details(failed(case, evidence), trial)
            break
        fresh.append(evidence.scores)
        scores = tuple(float(mean(each)) for each in zip(*fresh, strict=True))
        score = plan.score(scores)
        outcome = case.outcome and outcome_of(plan, score, case.parent_score, case.best_score)
        case = with_details(replace(case, score=score, unit_scores=scores, outcome=outcome), trial)
        if not plan.beats(score, bar):
            break
    work = case.work + sum(trial.work for trial in trials)
    return replace(case, work=work), [row for trial in trials for row in trial.rows()]


def failed(case: Case, repeat: Evidence) -> Case:
    """A case that had a score, once it has failed on a repeat."""
    return replace(case, score=None, outcome="invalid", violation=repeat.violation)
