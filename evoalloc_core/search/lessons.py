"""Lessons: every so often, a model distils recent outcomes into advice for the proposers."""

import re
from collections.abc import Sequence

from evoalloc_core.allocation.agent.context import card
from evoalloc_core.base.prompts import clip
from evoalloc_core.budget.meter import LimitReached
from evoalloc_core.models.request import Ask, Request
from evoalloc_core.records.tables import Case
from evoalloc_core.search.checkpoint import Checkpoint
from evoalloc_core.search.search import Search

MAX_LESSONS = 5
MAX_CHARACTERS = 400
CASES_SHOWN = 30


def counted(search: Search, checkpoint: Checkpoint, fresh: Sequence[Case], *, postponed: bool) -> int:
    """The next checkpoint's `undistilled`. A generation asks for lessons if its base has them due, unless
    they are `postponed`, as no proposer is expected to read them."""
    earlier = 0 if are_due(search, checkpoint) and not postponed else checkpoint.undistilled
    return earlier + sum(case.outcome is not None for case in fresh)


def are_due(search: Search, checkpoint: Checkpoint) -> bool:
    interval = search.settings.search.lesson_interval
    return bool(search.settings.models and checkpoint.best_id) and 0 < interval <= checkpoint.undistilled


def distil(search: Search, checkpoint: Checkpoint, ask: Ask) -> tuple[str, ...]:
    """New lessons from the cases up to a checkpoint, if they are due and the reply holds any."""
    if not are_due(search, checkpoint):
        return ()
    settings, cases = search.settings, search.driver.history_of(checkpoint)
    cards = [card(case) for case in cases.recent(CASES_SHOWN, known=True)]
    user, shorter = (
        search.prompts.render("lessons", cases=cards[-count:], lessons=checkpoint.lessons)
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
        return ()
    answer = "" if reply.trouble else reply.answer
    found = re.findall(r"^[ \t]*(?:[-*•]|\d+[.)])[ \t]+(\S.*)$", answer, re.MULTILINE)
    return tuple(clip(line.strip(), MAX_CHARACTERS) for line in found[:MAX_LESSONS])
