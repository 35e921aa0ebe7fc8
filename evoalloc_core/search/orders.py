"""Asking the policies what each slot of a generation is to be spent on."""

from functools import cache, partial

from evoalloc_core.base.randomness import derive
from evoalloc_core.proposal.policy.credit import block_odds
from evoalloc_core.proposal.policy.recovery import FailedCandidate
from evoalloc_core.proposal.policy.returns import Odds
from evoalloc_core.proposal.policy.state import Order
from evoalloc_core.records.tables import Choice, ChoiceTopic
from evoalloc_core.search.assignments import candidate_id
from evoalloc_core.search.checkpoint import Checkpoint
from evoalloc_core.search.search import Search

TYPICAL_TOKENS = 3000, 1000
"""Read and written. They only rank list prices until real costs are known."""


class Orders:
    """A function of the checkpoint and the seed alone. Follow-ups of failures take the first slots."""

    def __init__(self, search: Search, seen: Checkpoint, generation: int, slots: int) -> None:
        self._search, self._seen, self._generation = search, seen, generation
        self.choices: list[Choice] = []
        settings, spending, rng = search.settings, seen.spending, partial(derive, search.seed, generation, -1)
        prices = {m: search.gateway.price(m, *TYPICAL_TOKENS) for m in spending.relay.allowed(settings)}
        self._models = spending.bandit.model_odds(settings, prices, rng("models"))
        self._operators = cache(
            lambda model: spending.bandit.operator_odds(settings, model, rng("operators"))
        )
        self._blocks = block_odds(spending.blocks, settings.spending, search.problem.seeds[0], rng("blocks"))
        self.island: str | None = None
        """The one that the relay explores."""
        if spending.relay.exploring(settings):
            self.island = self._draw(None, "island", spending.relay.island_odds(settings, rng("islands")))
        self.slots: list[Order] = []
        for failure, action, odds in spending.recovery.decide(
            settings, seen.ledger, generation, slots, rng("failures")
        ):
            slot = None if action == "drop" else len(self.slots)
            self._note(slot, "failure", action, odds, failure.candidate_id)
            if slot is not None:
                self.slots.append(self._follow_up(slot, failure, action))
        self.slots += [self._fresh(slot) for slot in range(len(self.slots), slots)]

    def _fresh(self, slot: int) -> Order:
        lead = slot if self._search.allocator.brood == 1 else 0  # a brood shares its first slot's island
        model = self._draw(slot, "model", self._models) if self._models.weights else None
        # The built-in mutator has operators of its own, so there is no decision to record.
        operators = self._operators(model)
        operator = self._draw(slot, "operator", operators, noted=model is not None)
        aimed = self._blocks if self._seen.best_id else None
        return Order(
            island=int(self.island or self._generation + lead) % len(self._seen.islands),
            model=model,
            operator=operator,
            block=int(self._draw(slot, "block", aimed)) if aimed else None,
        )

    def _follow_up(self, slot: int, failure: FailedCandidate, action: str) -> Order:
        model = self._search.settings.spending.strong_model if action == "escalate" else failure.model
        if action != "escalate" and model not in self._models.weights:
            model = self._draw(slot, "model", self._models)
        operator = self._draw(slot, "operator", self._operators(model)) if action == "resample" else "repair"
        island = failure.island % len(self._seen.islands)
        return Order(island=island, model=model, operator=operator, failure=failure, action=action)

    def _draw(self, slot: int | None, question: ChoiceTopic, odds: Odds, *, noted: bool = True) -> str:
        chosen = odds.draw(
            derive(self._search.seed, self._generation, -1 if slot is None else slot, question)
        )
        if noted:
            self._note(slot, question, chosen, odds)
        return chosen

    def _note(
        self, slot: int | None, question: ChoiceTopic, chosen: str, odds: Odds, failed_id: str | None = None
    ) -> None:
        self.choices.append(
            Choice(
                generation=self._generation,
                candidate_id=None if slot is None else candidate_id(self._generation, slot),
                question=question,
                chosen=chosen,
                probability=odds.chance(chosen),
                reason=odds.reason(chosen),
                failed_id=failed_id,
            )
        )
