"""After a candidate fails: repair it, sample again, escalate to the strong model, or drop it."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from evoalloc_core.budget.ledger import Ledger
from evoalloc_core.proposal.policy.returns import Odds, Returns
from evoalloc_core.settings.run import Settings

RECOVERY_HALF_LIFE = 100
WEIGHTS = {"repair": 2.0, "resample": 1.0, "escalate": 1.0, "drop": 1.0}


@dataclass(frozen=True)
class FailedCandidate:
    candidate_id: str
    generation: int
    island: int
    model: str
    follow_ups: int
    """How many led to it."""


@dataclass(frozen=True)
class Recovery:
    returns: Returns = field(default_factory=Returns)
    """Dropping frees the slot for an ordinary proposal, so theirs is the record of `drop`."""
    failures: tuple[FailedCandidate, ...] = ()
    """Those whose turn has not come."""
    spent: Ledger = field(default_factory=Ledger)

    def decide(
        self,
        settings: Settings,
        total: Ledger,
        due: Sequence[FailedCandidate],
        slots: int,
        rng: random.Random,
        beside: int,
    ) -> Iterator[tuple[FailedCandidate, str, Odds]]:
        """An action for each failure that is due. `total` is what the run has spent, and `beside` how many
        other generations may be claiming the same room for follow-ups."""
        taken: list[str] = []
        for failure in due:
            odds = self._odds(settings, failure, rng)
            action = odds.draw(rng)
            if action != "drop" and len(taken) == slots:
                action, odds = _only("drop", "the generation has no slot left")
            elif action != "drop" and not self._affords(settings, total, [*taken, action], beside):
                action, odds = _only("drop", "follow-ups have had their share of the budget")
            if action != "drop":
                taken.append(action)
            yield failure, action, odds

    def _odds(self, settings: Settings, failure: FailedCandidate, rng: random.Random) -> Odds:
        spending, weights = settings.spending, dict(WEIGHTS)
        if not settings.proposers:
            return _only("drop", "the run has no model now")[1]
        if failure.follow_ups >= spending.repairs:
            return _only("drop", "it has had its follow-ups")[1]
        if not self.returns["repair"].tries:
            return _only("repair", "not tried yet")[1]
        if not spending.escalate or failure.model == spending.strong_model:
            del weights["escalate"]
        return self.returns.odds(weights, rng, cost_weight=spending.cost_weight)

    def _affords(self, settings: Settings, total: Ledger, actions: Sequence[str], beside: int) -> bool:
        tallies = [self.returns[action if self.returns[action].tries else "drop"] for action in actions]
        if total.cost and not total.unpriced:
            bill = self.spent.cost, sum(tally.dollars or 0.0 for tally in tallies), total.cost
        else:
            bill = self.spent.tokens, sum(tally.tokens for tally in tallies), total.tokens
        return all(
            spent + wanted * (beside + 1) <= settings.spending.repair_share * whole * (1 + 1e-9)
            for spent, wanted, whole in (bill, (self.spent.candidates, len(actions), total.candidates))
        )


def _only(action: str, reason: str) -> tuple[str, Odds]:
    return action, Odds({action: 1.0}, {action: reason})
