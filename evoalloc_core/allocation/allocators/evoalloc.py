"""The published agent: a model decides, and keeps what it learns as text."""

from collections.abc import Sequence
from typing import Any

from evoalloc_core.allocation.agent import context, replies
from evoalloc_core.allocation.agent.decider import TEXT_LIMIT, Decider
from evoalloc_core.allocation.agent.replies import Shape
from evoalloc_core.allocation.allocator import Draft, SelfEvolving
from evoalloc_core.allocation.cases import CaseSource
from evoalloc_core.allocation.experience import Operation
from evoalloc_core.allocation.memory import Memory
from evoalloc_core.base.prompts import clip
from evoalloc_core.budget.meter import LimitReached
from evoalloc_core.records.tables import Case

CASES_SHOWN = 30


class EvoAlloc(Decider, SelfEvolving):
    def first_strategy(self) -> Draft:
        text = self.situation.prompts.render("first_strategy", divisible=self.situation.plan.divisible)
        return Draft(
            "low", text, "Nothing is known yet, and a missed new best costs more than an evaluation."
        )

    def revise_experiences(self, memory: Memory, cases: CaseSource) -> Sequence[Operation]:
        known = cases.recent(CASES_SHOWN, known=True)
        values = {
            "experiences": [context.experience_card(experience) for experience in memory.experiences],
            "fresh": memory.outcomes - memory.revised_at,
        }
        try:
            return self._ask_about(known, values, replies.ExperienceUpdate, "experience").operations
        except (replies.NoAnswer, LimitReached):
            return ()

    def reflect(self, memory: Memory, cases: CaseSource) -> Draft | None:
        recent = cases.recent(CASES_SHOWN)
        shown = {c.candidate_id: c for c in (*cases.recent(CASES_SHOWN // 2, known=True), *recent)}.values()
        values = context.progress(self.situation, recent) | {
            "strategy": memory.strategy,
            "experiences": [context.experience_card(e) for e in memory.experiences if e.status != "stale"],
        }
        try:
            in_order = sorted(shown, key=lambda case: (case.generation, case.slot))
            update = self._ask_about(in_order, values, replies.StrategyUpdate, "strategy")
        except (replies.NoAnswer, LimitReached):
            return None
        return Draft(update.selectivity, clip(update.text, TEXT_LIMIT), clip(update.rationale, TEXT_LIMIT))

    def _ask_about(
        self, cases: Sequence[Case], values: dict[str, Any], shape: type[Shape], name: str
    ) -> Shape:
        cards = list(map(context.card, cases))
        versions = (values | {"cases": cards[-max(5, round(len(cards) * s)) :]} for s in context.SCALES)
        return replies.consult(self.situation, shape, name, f"{name}_update/", versions)
