"""Lessons: every so often, a model distils recent outcomes into advice for the proposers."""

import re
from collections.abc import Sequence
from dataclasses import replace

from evoalloc_core.allocation.agent.context import card
from evoalloc_core.allocation.cases import CaseSource
from evoalloc_core.meter import LimitReached
from evoalloc_core.models.request import Ask, Request
from evoalloc_core.prompts import clip
from evoalloc_core.records import Case, Notice, Row
from evoalloc_core.search.checkpoint import Checkpoint
from evoalloc_core.search.search import Search

MAX_LESSONS = 5
MAX_CHARACTERS = 400
CASES_SHOWN = 30


def distil(
    search: Search, standing: Checkpoint, fresh: Sequence[Case], cases: CaseSource, ask: Ask
) -> tuple[Checkpoint, list[Row]]:
    """The checkpoint with new lessons, if they are due. An unusable reply leaves the old ones."""
    settings = search.settings
    if not settings.models or not settings.search.lesson_interval:
        return standing, []
    undistilled = standing.undistilled + sum(case.outcome is not None for case in fresh)
    if undistilled < settings.search.lesson_interval or standing.best_id is None:
        return replace(standing, undistilled=undistilled), []
    cards = [card(case) for case in cases.recent(CASES_SHOWN, known=True)]
    user, shorter = (
        search.prompts.render("lessons", cases=cards[-count:], lessons=standing.lessons)
        for count in (CASES_SHOWN, 8)
    )
    system = search.prompts.render(
        "lessons_system",
        description=clip(settings.description, 4000),
        direction=settings.direction,
        limit=MAX_LESSONS,
    )
    model = settings.models[0].handle
    try:
        reply = ask(
            Request(key="lessons", role="lessons", model=model, system=system, user=user, shorter=(shorter,))
        )
    except LimitReached:
        return standing, []
    answer = "" if reply.trouble else reply.answer
    found = re.findall(r"^[ \t]*(?:[-*•]|\d+[.)])[ \t]+(\S.*)$", answer, re.MULTILINE)
    lessons = tuple(clip(line.strip(), MAX_CHARACTERS) for line in found[:MAX_LESSONS])
    rows: list[Row] = [Notice(generation=standing.generation, kind="lesson", text=text) for text in lessons]
    return replace(standing, lessons=lessons or standing.lessons, undistilled=0), rows
