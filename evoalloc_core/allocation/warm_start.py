"""A warm start: beginning with what an earlier run learned."""

from dataclasses import replace

from evoalloc_core.allocation.agent.decider import TEXT_LIMIT
from evoalloc_core.allocation.agent.replies import NoAnswer, StrategyUpdate, consult
from evoalloc_core.allocation.allocator import Situation
from evoalloc_core.allocation.memory import Memory, WarmStart
from evoalloc_core.base.prompts import clip
from evoalloc_core.budget.meter import LimitReached
from evoalloc_core.records.tables import Experience, Notice, Row, Selectivity, Strategy


def apply_warm_start(situation: Situation, memory: Memory, earlier: WarmStart) -> tuple[Memory, list[Row]]:
    """Put its strategy in force. Its experiences are tentative again, as their cases are not this run's."""
    first = replace(
        earlier.strategy,
        strategy_id="s1",
        generation=situation.generation,
        rationale=f"It was in force in run {earlier.run_id}.",
    )
    # Where a strategy is numbers, its selectivity only names them.
    if not situation.settings.evolve and not first.parameters:
        first = replace(first, selectivity="medium")
    notices: list[Row] = []
    if earlier.cases:
        try:
            first = _drafted(situation, earlier, first)
        except (NoAnswer, LimitReached) as fault:
            text = f"No first strategy was drafted ({fault}), so that of run {earlier.run_id} is in force."
            notices.append(Notice(generation=situation.generation, kind="warning", text=text))
    experiences = tuple(
        Experience(
            experience_id=f"e{number}",
            generation=situation.generation,
            status="tentative",
            applies_when=earlier.applies_when,
            tendency=earlier.tendency,
        )
        for number, earlier in enumerate(earlier.experiences, 1)
    )
    memory = replace(
        memory,
        strategy=first,
        strategies_drafted=1,
        experiences=experiences,
        experiences_added=len(experiences),
        warm_start=None,
    )
    return memory, [first, *experiences, *notices]


def _drafted(situation: Situation, earlier: WarmStart, first: Strategy) -> Strategy:
    selectivity: Selectivity = "low" if situation.settings.evolve else "medium"
    versions = ({"legacy": earlier, "cases": cases} for cases in (earlier.cases, earlier.cases[-12:]))
    update = consult(situation, StrategyUpdate, "draft", "first_strategy", versions, selectivity=selectivity)
    rationale = f"Drafted from {len(earlier.cases)} cases of run {earlier.run_id}. {update.rationale}"
    return replace(
        first,
        selectivity=selectivity,
        text=clip(update.text, TEXT_LIMIT),
        rationale=clip(rationale, TEXT_LIMIT),
    )
