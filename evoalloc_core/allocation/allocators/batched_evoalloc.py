"""`evoalloc` as it runs by default: it decides in batches, and learns when its allowance has room."""

from collections.abc import Sequence
from typing import Any

from evoalloc_core.allocation.agent import context, replies
from evoalloc_core.allocation.agent.allowance import REVISION, tokens_in
from evoalloc_core.allocation.agent.batch import LONGEST_DESCRIPTION
from evoalloc_core.allocation.agent.replies import Shape
from evoalloc_core.allocation.allocator import Draft, Postponed
from evoalloc_core.allocation.allocators.batched import Batched
from evoalloc_core.allocation.allocators.evoalloc import EvoAlloc
from evoalloc_core.allocation.cases import was_asked
from evoalloc_core.records.tables import Case

CASE_COUNTS = (30, 20, 14, 10, 7)
"""How many cases a revision may be shown, most first."""
REPLY_TOKENS = 300
RECENT_CASES = 40
SYSTEM: dict[str, Any] = {"batched": True, "description_limit": LONGEST_DESCRIPTION}


class BatchedEvoAlloc(Batched, EvoAlloc):
    warms_up = False  # a race needs no earlier outcomes
    revises_aside = True

    def reconsider(self) -> Sequence[str]:
        return self.learned.reconsider()

    def first_strategy(self) -> Draft:
        divisible = self.situation.plan.divisible
        text = self.situation.prompts.render("first_strategy", divisible=divisible, batched=True)
        return Draft("low", text, "Nothing is known yet, and a missed new best costs more than a look.")

    def may_revise(self) -> bool:
        """Only while the model is being asked, and more candidates are to come."""
        situation = self.situation
        in_use = any(map(was_asked, situation.history.recent(RECENT_CASES))) and not self.discretion.resting
        return in_use and all(situation.budget.left().values())

    def _ask_about(
        self, cases: Sequence[Case], values: dict[str, Any], shape: type[Shape], name: str
    ) -> Shape:
        """Once, with as many cases as the allowance has room for. Known outcomes are the last to go."""
        situation = self.situation
        system = replies.system_prompt(situation, name, **SYSTEM)
        ranked = sorted(cases, key=lambda case: case.outcome is not None)
        for count in CASE_COUNTS:
            kept = {case.candidate_id for case in ranked[-count:]}
            version = values | {"cases": [context.card(c) for c in cases if c.candidate_id in kept]}
            user = situation.prompts.render(name, plan=situation.plan, **version)
            needed = tokens_in(system, user) + REPLY_TOKENS
            # Once no more is being saved, the smallest prompt goes ahead, and the excess is paid back.
            if (min(needed, REVISION) if count == CASE_COUNTS[-1] else needed) <= self.allowance.revising:
                key = f"{name}_update/"
                return replies.consult(situation, shape, name, key, [version], tries=1, **SYSTEM)
        raise Postponed
