"""Pacing: how far each of a run's limits will take it, at the rate at which it has been spending."""

import math
from dataclasses import dataclass
from functools import cached_property

from evoalloc_core.budget.ledger import Ledger
from evoalloc_core.budget.prices import Prices, bills, measure_prices
from evoalloc_core.settings.run import Settings

BILL_FACTOR = 2.25
"""With no limit on them, a run pays for proposals and work up to this multiple of what `full` would.
The allocator's own requests, and prompts that grow, bring that to at most 3."""
MOST_BILL = 2.75
"""The multiple with the allocator's requests, if its model is so dear that they would take it further."""
MANY = 1e9
LEAST_PRICE = 1e-3
ON_WORK = ("budget", "full_evals")


@dataclass(frozen=True)
class Pace:
    settings: Settings
    spent: Ledger
    workers: int = 1
    guarded: bool = True
    """Whether `BILL_FACTOR` applies: the allocator must be one that weighs what proposals cost."""
    closing_work: float = 0.0
    """What the end of the run will take: the holdout, and any run-off."""

    @cached_property
    def candidate_limit(self) -> int:
        """`max_candidates`, or its default. Where proposals are paid for, that follows `BILL_FACTOR`."""
        settings, spent = self.settings, self.spent
        asks_no_model = settings.mutator and spent.candidates and not bills(spent, None)[0].tokens
        free = asks_no_model or (spent.tokens and spent.known_cost == 0)
        if self._has_own_limit or free or not (self.guarded and settings.proposers) or settings.preset:
            return settings.candidate_limit
        # `full` makes more proposals than its limit, as some are screened out, and failures take little work.
        by_full = [
            limit * (spent.candidates / used if used else math.inf if spent.candidates else 1)
            for limit, used in (
                (settings.budget, spent.work + spent.saved_work),
                (settings.full_evals, spent.usable),
            )
            if limit
        ]
        return int(min(settings.candidate_limit, self._times_full * min(by_full, default=math.inf)))

    @cached_property
    def proposals_left(self) -> dict[str, float]:
        """For each limit that is being used up: how many more proposals it allows, with their evaluation."""
        settings, spent = self.settings, self.spent
        money = settings.max_cost and max(1e-12, settings.max_cost - self.closing_dollars)
        usage = {
            "budget": (spent.work, settings.budget),
            "full_evals": (spent.full_evals, settings.full_evals),
            "max_candidates": (spent.candidates, self.candidate_limit),
            "max_tokens": (spent.limited_tokens, settings.max_tokens),
            "max_cost": (spent.dollars(settings.evaluation.price), money),
            "max_time": (spent.seconds, settings.max_time),
        }
        return {
            name: max(0.0, spent.candidates * (limit / used - 1))
            for name, (used, limit) in usage.items()
            if limit and used and spent.candidates
        }

    @property
    def binding(self) -> str | None:
        """The limit that will be reached first."""
        return min(self.proposals_left, key=self.proposals_left.__getitem__, default=None)

    @property
    def against_the_clock(self) -> bool:
        """Whether time is all that counts: it will end the run, and what a denial saves goes to a proposal.

        That takes several times the proposals, so a user who is billed for them must have set a limit.
        """
        billed = self.spent.cost or self.spent.agent_calls
        return (
            self.settings.lag == "auto" and self.binding == "max_time" and (self._has_own_limit or not billed)
        )

    def affordable(self, reserved: int, *, least: int = 1) -> dict[str, int]:
        """For each limit on money or tokens: how many proposals it pays for, after `reserved` in all.

        Where workers are priced, only those that it can evaluate too. Otherwise `least` or more, as it is for
        the meter to say when the limit is reached.
        """
        left = {
            name: room + self.spent.candidates - reserved
            for name, room in self.proposals_left.items()
            if name in ("max_cost", "max_tokens")
        }
        rooms = {name: max(least, math.ceil(min(room, MANY) - 1e-9)) for name, room in left.items()}
        if self.settings.evaluation.price and "max_cost" in left:
            rooms["max_cost"] = max(0, math.floor(min(left["max_cost"], MANY) + 1e-9))
        return rooms

    @property
    def prices(self) -> Prices:
        return measure_prices(self.spent, self.settings, self.binding, self.workers)

    @property
    def scarcity(self) -> float:
        """A factor on the price of work. It is under 1 if the run will be out of proposals with work to
        spare, as work that is saved then buys no fresh one."""
        spent, binding = self.spent, self.binding
        if not (binding and self.prices.proposal and (binding == "max_candidates" or self._pays_models_only)):
            return 1.0
        left = self.proposals_left
        spare = min(
            (left[name] / max(1, left[binding]) for name in ON_WORK if name in left), default=math.inf
        )
        share_evaluated = (spent.work + 1) / (spent.work + spent.saved_work + 1)
        return min(1.0, max(share_evaluated, 1 / max(1.0, spare))) ** 2

    @property
    def closing_dollars(self) -> float:
        """For priced workers. A solver's requests heed the limit to the end."""
        spent = self.spent
        seconds = self.closing_work * spent.evaluation_seconds / (spent.work + spent.seed_work or 1)
        return seconds * (self.settings.evaluation.price or 0) / 3600

    def in_proposals(self, evaluation: Ledger) -> float:
        """What some evaluation cost, in average proposals. Nothing, if it takes nothing from the limit on
        money or tokens that will end the run."""
        prices = self.prices
        if prices.proposal is None or self._pays_models_only or self.settings.preset:
            return 0.0
        work = evaluation.evaluation_seconds / prices.unit_seconds if prices.unit_seconds else evaluation.work
        return work / max(prices.proposal, LEAST_PRICE)

    @property
    def _has_own_limit(self) -> bool:
        """Whether the user has said how much may go on proposals."""
        return bool(self.settings.max_candidates or self.settings.max_tokens or self.settings.max_cost)

    @property
    def _pays_models_only(self) -> bool:
        """Whether the binding limit is one on money or tokens that evaluation does not draw on."""
        if self.binding == "max_tokens":
            return not self.spent.solver_tokens
        return self.binding == "max_cost" and not (self.spent.solver_cost or self.settings.evaluation.price)

    @property
    def _times_full(self) -> float:
        """How many times the proposals of `full` the bill has room for: more where work is on it too."""
        spent, parts = self.spent, bills(self.spent, self.settings.evaluation.price)
        proposing, evaluating, allocating = (p.tokens if p.dollars is None else p.dollars for p in parts)
        if not (proposing and spent.candidates):
            return BILL_FACTOR
        unit = evaluating / (spent.work + spent.seed_work or 1) / (proposing / spent.candidates)
        planned = BILL_FACTOR * (1 + unit) - unit
        return max(1.0, min(planned, (MOST_BILL * (1 + unit) - unit) / (1 + allocating / proposing)))
