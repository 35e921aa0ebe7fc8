"""How the candidates of a batch are shown to the model, in more or less detail."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from evoalloc_core.allocation.agent.context import beside_parent, quoted
from evoalloc_core.allocation.allocator import Brief, Situation
from evoalloc_core.allocation.outcome import reference_score
from evoalloc_core.base.text import fenced, one_line, plain
from evoalloc_core.evaluation.trial import Evidence
from evoalloc_core.records.tables import Case

LONGEST_LINE = 160
LATEST_POINTS = 4


@dataclass(frozen=True)
class Subject:
    """A candidate that the model is asked about."""

    brief: Brief
    evidence: Evidence
    chance: float
    """The statistical estimate that it beats the best."""
    rival: float | None = None
    """The leading sibling's score on the same units."""


@dataclass(frozen=True)
class Detail:
    """How much is shown: characters of each description and diff, and a number of earlier cases."""

    description: int
    diff: int
    cases: int


DETAILS = (
    Detail(800, 4000, 12),
    Detail(600, 2000, 8),
    Detail(500, 1200, 6),
    Detail(400, 700, 5),
    Detail(400, 450, 4),
    Detail(300, 300, 3),
    Detail(200, 240, 0),
    Detail(200, 0, 0),
)
"""Fullest first. The last is for continuations alone, which have results to go by."""


def shown(situation: Situation, question: Subject, detail: Detail) -> dict[str, Any]:
    """What a template is given of a candidate."""
    brief, evidence = question.brief, question.evidence
    parent, best = situation.history.get(brief.parent_id), situation.best
    description = one_line(brief.description, detail.description)
    return {
        "id": brief.candidate_id,
        "description": quoted(description) if description else None,
        "parent_is_best": parent is not None
        and best is not None
        and parent.candidate_id == best.candidate_id,
        "parent_score": score_text(parent.score) if parent and parent.score is not None else None,
        "diff": diff_text(brief.diff, detail.diff),
        "results": None if evidence.empty else _results(situation, question, detail),
        "chance": question.chance if situation.settings.show_estimate else None,
    }


def case_line(case: Case, detail: Detail) -> str:
    outcome = "failed" if case.outcome == "invalid" else (case.outcome or "denied").replace("_", " ")
    if case.cause == "explore":
        outcome += ", though it had been denied"
    return f"{quoted(one_line(case.description, detail.description // 3))}: {outcome}"


def diff_text(diff: str, limit: int) -> str:
    """A fenced diff of about `limit` characters. Unchanged lines are the first to go, then removed ones.

    Every line begins with a diff's own mark, so none can pass for a part of the prompt.
    """
    every = [line[:LONGEST_LINE].rstrip() for line in plain(diff).split("\n") if line[1:].strip()]
    every = [line if line[0] in "+-@ " else f" {line}" for line in every]
    lines = every
    for marks in ("+-", "+"):
        if sum(len(line) + 1 for line in lines) > limit:
            lines = [line for line in lines if line[0] in marks] or lines
    kept: list[str] = []
    for line in lines:
        if (limit := limit - len(line) - 1) < 0:
            break
        kept.append(line)
    if not kept:
        return ""
    if left_out := _changed(every) - _changed(kept):
        kept.append(f"@@ changed lines not shown: {left_out} @@")
    return fenced("\n".join(kept), "diff")


def score_text(score: float | None) -> str:
    return "none" if score is None else f"{score:.8g}"


def _changed(lines: Sequence[str]) -> int:
    return sum(line[0] in "+-" for line in lines)


def _results(situation: Situation, question: Subject, detail: Detail) -> dict[str, Any]:
    """The candidate against the best, on the units that it has run."""
    plan, best, evidence = situation.plan, situation.best, question.evidence
    assert best is not None
    theirs = dict(zip(best.units, best.unit_scores, strict=True))
    pairs = [(score, theirs[unit]) for unit, score in zip(evidence.units, evidence.scores, strict=True)]
    wins, losses = sum(plan.beats(a, b) for a, b in pairs), sum(plan.beats(b, a) for a, b in pairs)
    feedback = one_line(evidence.feedback, detail.diff // 4) if detail.diff else ""
    ahead = plan.beats(question.rival, reference_score(situation, evidence))
    objectives = beside_parent(situation, question.brief, evidence)
    return {
        "objectives": quoted(objectives) if objectives else None,
        "share": plan.work(evidence.units),
        "wins": wins,
        "ties": len(pairs) - wins - losses,
        "losses": losses,
        "score": score_text(evidence.score),
        "best_score": score_text(reference_score(situation, evidence)),
        "rival_score": score_text(question.rival) if ahead else None,
        "latest": [(score_text(a), score_text(b)) for a, b in pairs[-LATEST_POINTS:]],
        "feedback": quoted(feedback) if feedback else None,
    }
