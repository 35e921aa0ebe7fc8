"""What a finished episode leaves on record: its case, and the rows of its decisions and evaluations."""

from dataclasses import replace

from evoalloc_core.allocation.allocator import Situation
from evoalloc_core.allocation.episode import Episode
from evoalloc_core.evaluation.details import with_details
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.trial import Evidence
from evoalloc_core.records.tables import Case, Decision, Outcome, Row


def case_of(episode: Episode) -> Case:
    """It has a score only if its evaluation was full."""
    situation, brief, cause, plan = episode.situation, episode.brief, episode.cause, episode.trial.plan
    evidence = episode.trial.evidence(range(plan.size) if cause else None)
    parent = situation.history.get(brief.parent_id)
    parent_score = parent.score if parent else None
    best_score = situation.best.score if situation.best else None
    score = evidence.score if cause else None
    outcome: Outcome | None = "invalid" if evidence.failed else None
    if score is not None and cause != "seed":
        outcome = outcome_of(plan, score, parent_score, best_score)
    resumable = situation.reopens and not evidence.failed
    case = Case(
        candidate_id=brief.candidate_id,
        generation=situation.generation,
        slot=brief.slot,
        parent_id=brief.parent_id,
        description=brief.description,
        operator=brief.operator,
        model=brief.model,
        keywords=brief.keywords,
        lines_changed=brief.lines_changed,
        parent_score=parent_score,
        best_score=best_score,
        cause=cause,
        probability=episode.draw.probability if episode.draw else float(bool(cause or outcome)),
        outcome=outcome,
        score=score,
        work=episode.trial.work,
        units=evidence.units,
        unit_scores=evidence.scores,
        metrics=evidence.metrics if cause or resumable else {},
        feedback=evidence.feedback if cause or resumable or evidence.failed else "",
        returned=episode.trial.returned if score is not None and plan.by_function else (),
        reopens=brief.reopens,
        violation=evidence.violation,
        unit_objectives=evidence.further,
    )
    for side in episode.sides:
        if side.shadow:
            case = replace(case, challenger_id=side.strategy_id, shadow_path=side.path)
            continue
        notes = [verdict.note for verdict in side.verdicts]
        case = replace(
            case,
            strategy_id=side.strategy_id,
            path=side.path,
            chance=side.verdicts[-1].chance,
            notes={"steps": notes} if any(notes) else {},
            partial_score=side.evidence.score,
            partial_reference=reference_score(side.allocator.situation, side.evidence),
            partial_work=plan.work(side.evidence.units),
        )
    return with_details(case, episode.trial)


def rows_of(episode: Episode) -> list[Row]:
    """Its decisions, its evaluations and any exploration draw."""
    decisions = [
        Decision(
            candidate_id=episode.brief.candidate_id,
            generation=episode.situation.generation,
            step=step,
            strategy_id=side.strategy_id,
            shadow=side.shadow,
            action=verdict.action,
            reason=verdict.reason,
            experience_ids=verdict.experience_ids,
            fallback=verdict.fallback,
            chance=verdict.chance,
            decider=verdict.decider or (None if side.allocator.needs_model else "code"),
        )
        for side in episode.sides
        for step, verdict in enumerate(side.verdicts)
    ]
    draws = [episode.draw.row(case_of(episode), episode.situation.plan)] if episode.draw else []
    return [*decisions, *episode.trial.rows(), *draws]


def reference_score(situation: Situation, evidence: Evidence) -> float | None:
    """The best program's score on the units of this evidence."""
    if situation.best is None or not evidence.units:
        return None
    scores = dict(zip(situation.best.units, situation.best.unit_scores, strict=True))
    return situation.plan.score([scores[unit] for unit in sorted(evidence.units)])


def outcome_of(plan: Plan, score: float, parent_score: float | None, best_score: float | None) -> Outcome:
    gained = parent_score is not None and plan.beats(score, parent_score)
    return "new_best" if plan.beats(score, best_score) else "beat_parent" if gained else "no_gain"
