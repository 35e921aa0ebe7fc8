"""What the agent is shown. Everything is bounded, however long the run, and text from outside is quoted."""

import json
from collections import Counter
from collections.abc import Iterable
from statistics import mean
from typing import Any

from evoalloc_core.allocation.allocator import Brief, Situation
from evoalloc_core.allocation.outcome import reference_score
from evoalloc_core.base.prompts import clip
from evoalloc_core.base.sampling import evenly
from evoalloc_core.budget.limits import Budget
from evoalloc_core.evaluation.trial import Evidence
from evoalloc_core.records.tables import Action, Case, Experience

RECENT_CASES = 8
SIMILAR_CASES = 4
RECENT_DECISIONS = 20
MEMBERS = 8
ANCESTORS = 5
SIBLINGS = 6
SCALES = (1, 0.25)
"""The usual size of a prompt, and that for a context that overflows."""


def quoted(value: object) -> str:
    """One line of JSON, so that no text inside it can pass for a part of the prompt."""
    return json.dumps(value, ensure_ascii=False)


def card(case: Case) -> str:
    """A case in one line."""
    fields: dict[str, Any] = {
        "id": case.candidate_id,
        "proposal": clip(case.description, 240),
        "lines_changed": case.lines_changed,
        "parent_score": _short(case.parent_score),
        "best_then": _short(case.best_score),
        "strategy": case.strategy_id,
        "path": _route(case.path),
        "partial_score": _short(case.partial_score),
        "best_on_that_part": _short(case.partial_reference),
        "outcome": case.outcome or "unknown",
        "score": _short(case.score),
        "explored": case.cause == "explore" or None,
        "failure": clip(case.feedback, 200) if case.outcome == "invalid" else None,
    }
    return quoted({name: value for name, value in fields.items() if value is not None})


def experience_card(experience: Experience) -> str:
    return quoted(
        {
            "id": experience.experience_id,
            "status": experience.status,
            "applies_when": experience.applies_when,
            "tendency": experience.tendency,
            "support": experience.support[-10:],
            "counter": experience.counter[-10:],
        }
    )


def progress(situation: Situation, recent: Iterable[Case]) -> dict[str, Any]:
    """The values that every one of the agent's prompts may use."""
    return {
        "budget": situation.budget,
        "pace": pace(situation.budget) if situation.settings.pacing else None,
        "best_score": _short(situation.best.score if situation.best else None),
        "front": front_text(situation),
        "decision_counts": quoted(Counter(_route(case.path) for case in recent)),
    }


def decision(situation: Situation, brief: Brief, evidence: Evidence, *, scale: float = 1) -> dict[str, Any]:
    """The values for a decision about one candidate. A smaller `scale` gives a shorter prompt."""
    history = situation.history
    recent = history.recent(round(RECENT_CASES * scale))
    similar = [c for c in history.similar(brief.keywords, RECENT_CASES + SIMILAR_CASES) if c not in recent]
    candidate = {
        "description": clip(brief.description, 600),
        "operator": brief.operator,
        "diff": clip(brief.diff, max(400, round(len(brief.diff) * scale))),
    }
    return progress(situation, history.recent(RECENT_DECISIONS)) | {
        "recent": [card(case) for case in recent],
        "similar": [card(case) for case in similar[: round(SIMILAR_CASES * scale)]],
        "candidate_id": brief.candidate_id,
        "candidate": quoted(candidate),
        "family": quoted(_family(situation, brief)),
        "evidence": None if evidence.empty else quoted(_partial(situation, brief, evidence)),
    }


def front_text(situation: Situation) -> str | None:
    """With several objectives: their values for some members, from one end of the front to the other."""
    if not (front := situation.front):
        return None
    return quoted([list(map(_rough, front.values(each))) for each in evenly(front.members, MEMBERS)])


def beside_parent(situation: Situation, brief: Brief, evidence: Evidence) -> dict[str, Any]:
    """With several objectives: each one's value so far, and the parent's on the same units and in full."""
    front, parent = situation.front, situation.history.get(brief.parent_id)
    if not (front and parent and parent.score is not None and evidence.further):
        return {}
    score = front.plan.objective or "score"
    own, theirs = {score: evidence.scores, **evidence.further}, {score: parent.unit_scores}
    return {
        name: {
            "so_far": _rough(mean(own[name])),
            "parent_there": _rough(mean(values[unit] for unit in evidence.units)),
            "parent_in_full": _rough(mean(values)),
        }
        for name, values in {**theirs, **parent.unit_objectives}.items()
        if name in own
    }


def pace(budget: Budget) -> str | None:
    """Models pace a budget badly, so the sum is done for them."""
    limit, spent = (
        (budget.work, budget.spent.work) if budget.work else (budget.full_evals, budget.spent.full_evals)
    )
    if not limit or not budget.candidates:
        return None
    ahead = spent - limit * budget.spent.candidates / budget.candidates
    each = (limit - spent) / max(1, budget.candidates - budget.spent.candidates)
    return (
        f"Pace: spending is {abs(ahead):.1f} units {'ahead of' if ahead > 0 else 'behind'} an even pace "
        f"over all the candidates allowed. What is left comes to {each:.2f} for each."
    )


def _family(situation: Situation, brief: Brief) -> dict[str, Any]:
    history, plan, best = situation.history, situation.plan, situation.best
    scores = [c.score for c in reversed(history.lineage(brief.parent_id, ANCESTORS)) if c.score is not None]
    family: dict[str, Any] = {"lineage_scores_oldest_first": [_short(score) for score in scores]}
    if len(scores) > 1:
        rising, falling = plan.beats(scores[-1], scores[0]), plan.beats(scores[0], scores[-1])
        family["trend"] = "improving" if rising else "worsening" if falling else "flat"
    if scores and best and best.score is not None:
        family["parent_behind_best_by"] = _short(abs(best.score - scores[-1]))
    family["siblings"] = [
        case.outcome or "unknown" for case in history.offspring(brief.parent_id)[-SIBLINGS:]
    ]
    return family


def _partial(situation: Situation, brief: Brief, evidence: Evidence) -> dict[str, Any]:
    objectives = beside_parent(situation, brief, evidence)
    return ({"objectives": objectives} if objectives else {}) | {
        "status": evidence.status,
        "share_of_full_evaluation": round(situation.plan.work(evidence.units), 2),
        "partial_score": _short(evidence.score),
        "best_on_that_part": _short(reference_score(situation, evidence)),
        "feedback": clip(evidence.feedback, 1200),
    }


def _route(path: tuple[Action, ...]) -> str:
    return " > ".join(dict.fromkeys(path))


def _rough(value: float) -> float:
    return float(f"{value:.4g}")


def _short(score: float | None) -> float | None:
    return None if score is None else float(f"{score:.8g}")
