"""The published agent: a model decides, and keeps what it learns as text."""

from collections.abc import Callable, Sequence
from typing import Any

from evoalloc_core.allocation.agent import context, replies
from evoalloc_core.allocation.allocator import Brief, Draft, SelfEvolving, Verdict
from evoalloc_core.allocation.cases import CaseSource
from evoalloc_core.allocation.experience import MAX_LIVE, MAX_STALE, Operation
from evoalloc_core.allocation.memory import Memory
from evoalloc_core.evaluation.trial import Evidence
from evoalloc_core.meter import LimitReached
from evoalloc_core.models.request import Request
from evoalloc_core.prompts import clip
from evoalloc_core.records import Strategy

CASES_SHOWN = 30
TEXT_LIMIT = 2000


class EvoAlloc(SelfEvolving):
    needs_model = True

    def decide(self, brief: Brief, evidence: Evidence, strategy: Strategy | None) -> Verdict:
        situation = self.situation
        live = {e.experience_id: e for e in situation.memory.experiences if e.status != "stale"}
        shape: type[replies.Continuation | replies.FirstChoice | replies.UndividedChoice]
        first = replies.FirstChoice if situation.plan.divisible else replies.UndividedChoice
        shape = first if evidence.empty else replies.Continuation
        role = "decision" if evidence.empty else "continuation"
        request = self._request(
            "allocate",
            role,
            f"{brief.candidate_id}/{strategy.strategy_id if strategy else ''}",
            lambda scale: (
                context.decision(situation, brief, evidence, scale=scale)
                | {"strategy": strategy, "experiences": [context.experience_card(e) for e in live.values()]}
            ),
            brief.candidate_id,
        )
        try:
            choice = replies.consult(situation, request, shape)
        except LimitReached as limit:  # no fault of the model's, so no fallback
            return Verdict.grant(evidence, f"The allocator could not be asked: {limit} was reached.")
        except replies.NoAnswer as fault:
            action = Verdict.grant(evidence, "").action
            return Verdict(action, f"Fallback: the allocator gave no usable answer ({fault}).", fallback=True)
        look = situation.plan.fixed_look(situation.settings.partial_share)
        return Verdict(
            choice.action,
            clip(choice.reason, TEXT_LIMIT),
            units=look if choice.action == "PARTIAL_EVAL" else (),
            experience_ids=tuple(key for key in live if key in choice.experience_ids),
        )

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

    def _request(
        self,
        template: str,
        role: str,
        key: str,
        values: Callable[[float], dict[str, Any]],
        candidate_id: str | None = None,
    ) -> Request:
        situation, prompts = self.situation, self.situation.prompts
        system = prompts.render(
            f"{template}_system",
            description=clip(situation.description, 4000),
            plan=situation.plan,
            look=len(situation.plan.fixed_look(situation.settings.partial_share)),
            max_live=MAX_LIVE,
            max_stale=MAX_STALE,
        )
        user, *shorter = (prompts.render(template, plan=situation.plan, **values(s)) for s in (1, 0.25))
        return Request(
            key=f"{role}/{key}",
            role=role,
            model=situation.model or "",
            system=system,
            user=user,
            shorter=tuple(shorter),
            candidate_id=candidate_id,
        )


def _latest(cards: list[str], scale: float) -> list[str]:
    return cards[-max(5, round(len(cards) * scale)) :]
