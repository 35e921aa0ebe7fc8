"""The published agent: a model decides, and keeps what it learns as text."""

from collections.abc import Sequence

from evoalloc_core.allocation.agent import context, replies
from evoalloc_core.allocation.agent.decider import TEXT_LIMIT, Decider
from evoalloc_core.allocation.allocator import Draft, SelfEvolving
from evoalloc_core.allocation.cases import CaseSource
from evoalloc_core.allocation.experience import Operation
from evoalloc_core.allocation.memory import Memory
from evoalloc_core.base.prompts import clip
from evoalloc_core.budget.meter import LimitReached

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
        request = self._request(
            "experience",
            "experience_update",
            "",
            lambda scale: values | {"cases": _latest([context.card(case) for case in known], scale)},
        )
        try:
            return replies.consult(self.situation, request, replies.ExperienceUpdate).operations
        except (replies.NoAnswer, LimitReached):
            return ()

    def reflect(self, memory: Memory, cases: CaseSource) -> Draft | None:
        recent = cases.recent(CASES_SHOWN)
        shown = {c.candidate_id: c for c in (*cases.recent(CASES_SHOWN // 2, known=True), *recent)}.values()
        cards = [context.card(case) for case in sorted(shown, key=lambda c: (c.generation, c.slot))]
        values = context.standing(self.situation, recent) | {
            "strategy": memory.strategy,
            "experiences": [context.experience_card(e) for e in memory.experiences if e.status != "stale"],
        }
        request = self._request(
            "strategy", "strategy_update", "", lambda scale: values | {"cases": _latest(cards, scale)}
        )
        try:
            update = replies.consult(self.situation, request, replies.StrategyUpdate)
        except (replies.NoAnswer, LimitReached):
            return None
        return Draft(update.selectivity, clip(update.text, TEXT_LIMIT), clip(update.rationale, TEXT_LIMIT))


def _latest(cards: list[str], scale: float) -> list[str]:
    return cards[-max(5, round(len(cards) * scale)) :]
