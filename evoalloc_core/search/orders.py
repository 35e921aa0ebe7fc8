"""What each slot of a generation is spent on: the policies' order, then a parent and its inspirations."""

from collections.abc import Sequence
from functools import cache, partial
from typing import cast

from evoalloc_core.allocation.cases import History
from evoalloc_core.base.randomness import derive
from evoalloc_core.budget.reservation import Reservation
from evoalloc_core.proposal.conditions import rough_seconds
from evoalloc_core.proposal.mutator import Assignment, Attempt, Program
from evoalloc_core.proposal.policy.bandit import block_odds
from evoalloc_core.proposal.policy.recovery import FailedCandidate
from evoalloc_core.proposal.policy.returns import Odds
from evoalloc_core.proposal.policy.state import Order
from evoalloc_core.proposal.weaknesses import weaknesses
from evoalloc_core.records.tables import Case, Choice, ChoiceTopic
from evoalloc_core.search.checkpoint import Checkpoint
from evoalloc_core.search.search import Search
from evoalloc_core.settings.search import Operator

TYPICAL_TOKENS = 3000, 1000
"""Read and written. They only rank list prices until real costs are known."""


class Orders:
    """A function of the checkpoint and the seed alone. Follow-ups of failures take the first slots."""

    def __init__(self, search: Search, base: Checkpoint, generation: int, reservation: Reservation) -> None:
        self._search, self.base = search, base
        self.generation, self.reservation, slots = generation, reservation, reservation.proposals
        self.choices: list[Choice] = []
        settings, policies, rng = search.settings, base.policies, partial(derive, search.seed, generation, -1)
        prices = {m: search.price(m, *TYPICAL_TOKENS) for m in policies.relay.allowed(settings)}
        self._models = policies.bandit.model_odds(settings, prices, rng("models"))
        self._operators = cache(
            lambda model: policies.bandit.operator_odds(settings, model, rng("operators"))
        )
        self._blocks = block_odds(policies.blocks, settings.spending, search.problem.seeds[0], rng("blocks"))
        self.island: str | None = None
        """The one that the relay explores."""
        if policies.relay.exploring(settings):
            self.island = self._draw(None, "island", policies.relay.island_odds(settings, rng("islands")))
        self.slots: list[Order] = []
        due = list(filter(self._is_due, policies.recovery.failures))
        beside = settings.fixed_lag if reservation.ordered else reservation.others_following_up
        for failure, action, odds in policies.recovery.decide(
            settings, base.ledger, due, slots, rng("failures"), beside
        ):
            slot = None if action == "drop" else len(self.slots)
            self._note(slot, "failure", action, odds, failure.candidate_id)
            if slot is not None:
                self.slots.append(self._follow_up(slot, failure, action))
        self.slots += [self._fresh(slot) for slot in range(len(self.slots), slots)]

    def _is_due(self, failure: FailedCandidate) -> bool:
        """No two generations take up the same one. In order, each has seen the generation that it takes."""
        if self.reservation.ordered:
            return failure.generation == self.generation - 1 - self._search.settings.fixed_lag
        return failure.candidate_id in self.reservation.follows_up

    def _fresh(self, slot: int) -> Order:
        lead = slot if self._search.allocator.brood == 1 else 0  # else all share one island
        model = self._draw(slot, "model", self._models) if self._models.weights else None
        # The built-in mutator has operators of its own, so there is no decision to record.
        operators = self._operators(model)
        operator = self._draw(slot, "operator", operators, noted=model is not None)
        aimed = self._blocks if self.base.best_id else None
        return Order(
            island=int(self.island or self.generation + lead) % len(self.base.islands),
            model=model,
            operator=operator,
            block=int(self._draw(slot, "block", aimed)) if aimed else None,
        )

    def _follow_up(self, slot: int, failure: FailedCandidate, action: str) -> Order:
        model = self._search.settings.spending.strong_model if action == "escalate" else failure.model
        if action != "escalate" and model not in self._models.weights:
            model = self._draw(slot, "model", self._models)
        operator = self._draw(slot, "operator", self._operators(model)) if action == "resample" else "repair"
        island = failure.island % len(self.base.islands)
        return Order(island=island, model=model, operator=operator, failure=failure, action=action)

    def _draw(self, slot: int | None, question: ChoiceTopic, odds: Odds, *, noted: bool = True) -> str:
        chosen = odds.draw(derive(self._search.seed, self.generation, -1 if slot is None else slot, question))
        if noted:
            self._note(slot, question, chosen, odds)
        return chosen

    def _note(
        self, slot: int | None, question: ChoiceTopic, chosen: str, odds: Odds, failed_id: str | None = None
    ) -> None:
        self.choices.append(
            Choice(
                generation=self.generation,
                candidate_id=None if slot is None else candidate_id(self.generation, slot),
                question=question,
                chosen=chosen,
                probability=odds.chance(chosen),
                reason=odds.reason(chosen),
                failed_id=failed_id,
            )
        )


GREEDY_GENERATIONS = 4
"""With `search.greedy`: after so many with no new best, half of the parents come from the archive."""
ATTEMPTS_SHOWN = 4
LEADERS = 8
"""A parent is compared, instance by instance, with this many of each island's best."""


def candidate_id(generation: int, slot: int) -> str:
    return f"g{generation}-{slot}"


def assign(search: Search, base: Checkpoint, generation: int, slot: int, order: Order) -> Assignment:
    rng, archive = partial(derive, search.seed, generation, slot), search.archive(base)
    lead = slot if search.allocator.brood == 1 else 0  # else all share one parent
    front = search.driver.front(base)
    members = front.members or archive.members(base.islands[order.island])
    failed = archive.history.get(order.failure.candidate_id) if order.failure else None
    if failed:  # a follow-up is the failed candidate's sibling, so that it has a score to be judged by
        (parent,) = archive.members([failed.parent_id or ""])
    elif not front.members and (best := _best_if_greedy(search, base, generation, lead)):
        parent = best
    elif members:
        dice = derive(search.seed, generation, lead, "parent")
        parent = archive.parent_on(front, dice) if front.members else archive.parent(members, dice)
    else:  # nothing has a score yet, so the seed is to be mended
        parent = archive.nearest_to_feasible() or archive.members([candidate_id(0, 0)])[0]
    repairing = order.operator == "repair"
    count = max(search.settings.search.inspirations, order.operator == "crossover")
    inspirations = archive.inspirations(members, parent, count, rng("inspiration"))
    leaders = archive.members([member for island in base.islands for member in island[:LEADERS]])
    return Assignment(
        candidate_id=candidate_id(generation, slot),
        island=order.island,
        parent=_program(search, parent, leaders),
        inspirations=tuple(_program(search, case) for case in inspirations),
        attempts=_failed_attempts(archive.history, parent),
        lessons=base.lessons,
        best_score=search.score(base.best_id),
        angle="" if repairing or parent.score is None else _angle(search, generation, slot),
        operator="diff" if repairing else cast(Operator, order.operator),
        broken=_program(search, failed) if failed and repairing else None,
        block=None if order.block is None else order.block - 1,
        model=order.model,
        rng=rng("mutate"),
    )


def _best_if_greedy(search: Search, base: Checkpoint, generation: int, slot: int) -> Case | None:
    if not search.settings.search.greedy or base.policies.relay.exploring(search.settings):
        return None
    chance = 1 / (1 + (base.stagnant / GREEDY_GENERATIONS) ** 2)
    drawn = derive(search.seed, generation, slot, "greedy").random() < chance
    return search.history.get(base.best_id) if drawn else None


def _program(search: Search, case: Case, rivals: Sequence[Case] = ()) -> Program:
    """With `rivals`, it has its weaknesses too, unless it is for the built-in mutator, which reads none."""
    settings, seconds = search.settings, case.call_seconds
    wanted = rivals and (settings.proposers or settings.mutator)
    return Program(
        case.candidate_id,
        search.codes[case.candidate_id],
        case.score,
        case.metrics,
        case.feedback,
        seconds=None if seconds is None else rough_seconds(seconds, settings.evaluation.timeout),
        timed_out=bool(case.timed_out),
        weaknesses=weaknesses(search.plan, case, rivals) if wanted else (),
    )


def _angle(search: Search, generation: int, slot: int) -> str:
    """Each generation shuffles the angles, and deals them out to its slots."""
    listed = search.prompts.render("propose_angles", timing=search.settings.evaluation.timing)
    angles = [line.strip() for line in listed.split("\n") if line.strip()]
    derive(search.seed, generation, -1, "angles").shuffle(angles)
    return angles[slot % len(angles)] if angles else ""


def _failed_attempts(history: History, parent: Case) -> tuple[Attempt, ...]:
    """Edits of this parent that are known not to have helped. A denied one is not known."""
    return tuple(
        Attempt(
            case.description, case.score, case.feedback if case.score is None else "", bool(case.timed_out)
        )
        for case in history.failed_children(parent.candidate_id)[-ATTEMPTS_SHOWN:]
    )
