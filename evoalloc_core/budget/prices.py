"""What proposals and decisions cost in units of work, measured from a run's ledger.

The three are compared in one currency: dollars if work has a price, tokens if a solver does the work, and
otherwise seconds. If a limit on time or tokens will end the run, that limit's currency is used instead.
"""

import math
from dataclasses import dataclass
from typing import Literal

from evoalloc_core.budget.ledger import Ledger
from evoalloc_core.settings.run import Settings

Currency = Literal["dollars", "tokens", "seconds"]
INSTANT_REPLY, QUICK_WORK = 1.0, 5.0
"""Seconds. With both under these, as with a scripted model, the times are mostly noise. A proposal then
counts as one unit of work, so that a busy machine does not change the search. Under `lag: auto` it
would do so anyway."""
START_UP = 60
"""Seconds. The first requests also wait for the client to set itself up, so this much is not held against
replies being instant."""
LEAST_WORK = 0.01
"""Seconds."""


@dataclass(frozen=True)
class Bill:
    """What a run has spent on proposals, on evaluation or on allocation."""

    dollars: float | None
    """None if a model's price is unknown."""
    tokens: float
    seconds: float
    """Added up over requests and workers that ran at once."""


@dataclass(frozen=True)
class Prices:
    """In units of work."""

    proposal: float | None = None
    """What one proposal costs, usable or not. None if nothing is known to have been paid for them."""
    allocating: float = 0.0
    """All that the allocator's model has cost so far."""
    currency: Currency | None = None
    """In which they were measured. None if `allocator.proposal_work` gives the price."""
    unit_seconds: float | None = None
    """What a unit of work takes, if it is a worker's time that makes its price."""


def bills(ledger: Ledger, hourly: float | None) -> tuple[Bill, Bill, Bill]:
    """For proposals, evaluation and allocation. `hourly` is `evaluation.price`."""

    def dollars(amount: float) -> float | None:
        return None if ledger.unpriced else max(0.0, amount)

    return (
        Bill(
            dollars(ledger.cost - ledger.solver_cost - ledger.allocator_cost),
            ledger.tokens - ledger.solver_tokens - ledger.allocator_tokens,
            ledger.proposal_seconds,
        ),
        Bill(
            dollars(ledger.solver_cost + (hourly or 0) * ledger.evaluation_seconds / 3600),
            ledger.solver_tokens,
            ledger.evaluation_seconds,
        ),
        Bill(dollars(ledger.allocator_cost), ledger.allocator_tokens, ledger.allocator_seconds),
    )


def measure_prices(
    ledger: Ledger, settings: Settings, binding: str | None = None, workers: int = 1
) -> Prices:
    """`binding` names the limit that the run will reach first."""
    proposals, evaluation, allocation = bills(ledger, settings.evaluation.price)
    count, work = ledger.candidates, ledger.work + ledger.seed_work

    def fixed(price: float, currency: Currency | None) -> Prices:
        share = allocation.tokens / proposals.tokens if proposals.tokens else 0.0
        return Prices(price, share * price * count, currency)

    def at(unit: float, proposing: float, allocating: float, currency: Currency) -> Prices:
        by_time = currency == "seconds" or not evaluation.tokens
        seconds = evaluation.seconds / work if by_time else None
        return Prices(proposing / count / unit, allocating / unit, currency, seconds)

    if settings.allocator.proposal_work is not None:
        return fixed(settings.allocator.proposal_work, None)
    if not (count and work and (proposals.tokens or proposals.seconds)):
        return Prices()
    if evaluation.dollars and evaluation.dollars > 1e-12 and binding not in ("max_time", "max_tokens"):
        return at(evaluation.dollars / work, proposals.dollars or 0, allocation.dollars or 0, "dollars")
    if evaluation.tokens and not ledger.agent_uncounted and binding != "max_time":
        return at(evaluation.tokens / work, proposals.tokens, allocation.tokens, "tokens")
    unit, proposing = max(LEAST_WORK, evaluation.seconds / work), proposals.seconds
    is_auto = settings.lag == "auto"
    if proposing < START_UP + count * INSTANT_REPLY and unit < QUICK_WORK and not is_auto:
        return fixed(1.0, "seconds")
    if binding == "max_time":  # then what counts is the time on the clock
        unit /= workers
        overlapping = math.inf if is_auto else settings.generation_size
        proposing /= min(overlapping, settings.proposals_at_once)
    return at(unit, proposing, allocation.seconds if allocation.tokens else 0.0, "seconds")
