"""Starting from what an earlier run learned."""

from dataclasses import replace

from evoalloc_core.allocation.agent import replies
from evoalloc_core.allocation.agent.decider import TEXT_LIMIT
from evoalloc_core.allocation.allocator import Situation
from evoalloc_core.allocation.memory import Memory, WarmStart
from evoalloc_core.base.prompts import clip
from evoalloc_core.budget.meter import LimitReached
from evoalloc_core.models.request import Request
from evoalloc_core.records.tables import Experience, Notice, Row, Selectivity, Strategy


def apply_warm_start(situation: Situation, memory: Memory, legacy: WarmStart) -> tuple[Memory, list[Row]]:
    """Put the legacy in force. Its experiences are tentative again, since their cases are not this run's."""
    first = replace(
        legacy.strategy,
        strategy_id="s1",
        generation=situation.generation,
        rationale=f"It was in force in run {legacy.run_id}.",
    )
    # Where a strategy is numbers, its selectivity only names them.
    if not situation.settings.evolve and not first.parameters:
        first = replace(first, selectivity="medium")
    notices: list[Row] = []
    if legacy.cases:
        try:
            first = _drafted(situation, legacy, first)
        except (replies.NoAnswer, LimitReached) as fault:
            text = f"No first strategy was drafted ({fault}), so that of run {legacy.run_id} is in force."
            notices.append(Notice(generation=situation.generation, kind="warning", text=text))
    experiences = tuple(
        Experience(
            experience_id=f"e{number}",
            generation=situation.generation,
            status="tentative",
            applies_when=earlier.applies_when,
            tendency=earlier.tendency,
        )
        for number, earlier in enumerate(legacy.experiences, 1)
    )
    memory = replace(
        memory,
        strategy=first,
        strategies_drafted=1,
        experiences=experiences,
        experiences_added=len(experiences),
        legacy=None,
    )
    return memory, [first, *experiences, *notices]


def _drafted(situation: Situation, legacy: WarmStart, first: Strategy) -> Strategy:
    settings, plan, prompts = situation.settings, situation.plan, situation.prompts
    selectivity: Selectivity = "low" if settings.evolve else "medium"
    system = prompts.render(
        "draft_system",
        description=clip(situation.description, 4000),
        plan=plan,
        look=len(plan.fixed_look(settings.partial_share)),
        racing=settings.racing and not plan.staged,
        selectivity=selectivity,
    )
    user, shorter = (
        prompts.render("draft", legacy=legacy, cases=cases) for cases in (legacy.cases, legacy.cases[-12:])
    )
    request = Request(
        key="first_strategy",
        role="strategy_update",
        model=situation.model or "",
        system=system,
        user=user,
        shorter=(shorter,),
    )
    update = replies.consult(situation, request, replies.StrategyUpdate)
    rationale = f"Drafted from {len(legacy.cases)} cases of run {legacy.run_id}. {update.rationale}"
    return replace(
        first,
        selectivity=selectivity,
        text=clip(update.text, TEXT_LIMIT),
        rationale=clip(rationale, TEXT_LIMIT),
    )
