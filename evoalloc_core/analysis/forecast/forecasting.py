"""The forecast: the range of a run's projections, over every mix of the low and the high guesses."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Literal, NamedTuple

from evoalloc_core.allocation.allocators.full import Full
from evoalloc_core.allocation.driver import Driver, Knowledge
from evoalloc_core.analysis.forecast import habits
from evoalloc_core.analysis.forecast.projection import Projection
from evoalloc_core.analysis.forecast.rates import Guesses, Rate, unit_of_work
from evoalloc_core.budget.ledger import Ledger
from evoalloc_core.budget.prices import Currency, Prices
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.search.assembly import models_used
from evoalloc_core.search.checkpoint import Checkpoint
from evoalloc_core.search.noise.detection import run_off_size
from evoalloc_core.search.search import Search

OVERHEAD = 0.2, 2.0
"""Seconds of EvoAlloc's own for a generation."""
START = 2.0, 20.0
"""Seconds to start Prefect."""


class Range(NamedTuple):
    low: float
    high: float

    @classmethod
    def of(cls, values: Iterable[float]) -> "Range":
        ordered = sorted(values)
        return cls(ordered[0], ordered[-1])


@dataclass(frozen=True)
class Outlook:
    """A whole run under one allocator. Until the seed has run, tokens and dollars leave evaluation out."""

    limits: tuple[str, ...]
    """Those that may end it."""
    proposals: Range
    work: Range
    tokens: Range
    dollars: Range | None
    """None if a model's price is unknown."""
    seconds: Range | None
    """On the clock. None until the seed has run."""


@dataclass(frozen=True)
class Forecast:
    run: Outlook
    full: Outlook
    """A new run with the same limits, and the allocator `full`."""
    guarded: bool
    """Whether the default limit on proposals keeps the bill within 3 times that of `full`."""
    unpriced: tuple[str, ...]
    """The models whose price is unknown, and the coding agent if its own is."""
    proposal_tokens: Range
    proposal_work: Range
    """What a proposal costs, in units of work."""
    currency: Currency | None
    """In which the two were compared. None if proposals are free, or `allocator.proposal_work` is set."""
    larger_cost: Literal["proposals", "evaluation"]


def forecast(
    search: Search, proposal: Guesses, spent: Ledger, *, plan: Plan | None = None, noisy: bool = False
) -> Forecast:
    """`spent` has what the run has used so far, or only the seed's evaluation, or nothing."""
    driver = replace(search.driver, plan=plan or search.plan)
    names = dict.fromkeys([*search.settings.proposers, *models_used(search.settings)])
    unpriced = tuple(name for name in names if search.price(name, 0, 0, estimated=True) is None)
    forecaster = _Forecaster(search, proposal, spent, noisy, priced=not unpriced)
    own = [each.end() for each in forecaster.projections(driver, spent)]
    of_full = list(forecaster.projections(replace(driver, allocator=Full), Ledger()))
    prices = [_prices(each) for each in of_full]
    price = Range.of(each.proposal or 0.0 for each in prices)
    limits = [driver.pace(Knowledge(ledger=ledger)).candidate_limit for ledger, _ in own]
    return Forecast(
        run=forecaster.outlook(own),
        full=forecaster.outlook([each.end() for each in of_full]),
        guarded=min(limits) < search.settings.candidate_limit,
        unpriced=unpriced,
        proposal_tokens=Range.of(each.tokens for each in proposal),
        proposal_work=price,
        currency=prices[0].currency,
        larger_cost="proposals" if math.sqrt(price.low * price.high) > 1 else "evaluation",
    )


@dataclass(frozen=True)
class _Forecaster:
    search: Search
    proposal: Guesses
    spent: Ledger
    noisy: bool
    priced: bool

    def projections(self, driver: Driver, spent: Ledger) -> Iterator[Projection]:
        """Of the rest of a run that has used `spent`."""
        # Only the seed shows whether an evaluator that is one call has steps.
        unseen = not self.spent.seed_work and self.search.evaluations.contract.kind == "single"
        forms = (False, True) if unseen else (driver.plan.divisible,)
        units = unit_of_work(self.search, self.spent)
        for proposal, unit, divisible, end in product(self.proposal, units, forms, (0, 1)):
            base = Projection(
                driver=driver,
                start=self._with_fixed_costs(spent, unit, START[end]),
                proposal=proposal,
                unit=unit,
                decision=Rate(),
                full_work=habits.FULL_WORK[end] * (habits.NOISE if self.noisy and end else 1),
                share=1,
                overhead=OVERHEAD[end],
            )
            shares = partial(habits.share_evaluated, driver, _prices(base).proposal or 0, divisible=divisible)
            usual, _ = replace(base, share=shares(against_the_clock=False)[end]).end()
            pace = driver.pace(Knowledge(ledger=usual))
            share = shares(against_the_clock=driver.is_against_the_clock(pace))[end]
            solving = unit.tokens * share if self.spent.seed_work else 0
            for decision in habits.deciding(self.search, driver, proposal.tokens + solving):
                yield replace(base, share=share, decision=decision)

    def outlook(self, ends: Sequence[tuple[Ledger, str]]) -> Outlook:
        ledgers, hourly = [ledger for ledger, _ in ends], self.search.settings.evaluation.price
        if self.spent.seed_work:
            tokens, dollars = [e.tokens for e in ledgers], [e.dollars(hourly) for e in ledgers]
        else:
            tokens = [each.tokens - each.solver_tokens for each in ledgers]
            dollars = [max(0.0, each.cost - each.solver_cost) for each in ledgers]
        return Outlook(
            limits=tuple(sorted({limit for _, limit in ends})),
            proposals=Range.of(each.candidates for each in ledgers),
            work=Range.of(min(each.work, self.search.settings.budget or math.inf) for each in ledgers),
            tokens=Range.of(map(round, tokens)),
            dollars=Range.of(dollars) if self.priced else None,
            seconds=Range.of(each.seconds for each in ledgers) if self.spent.seed_work else None,
        )

    def _with_fixed_costs(self, spent: Ledger, unit: Rate, starting: float) -> Ledger:
        """Starting up, a run-off, the holdout's two evaluations, and the seeds' if the run has not begun."""
        seeds = 0 if spent.candidates else len(self.search.problem.seeds)
        work = seeds + self.search.driver.holdout_work
        run_off = run_off_size(self.search, Checkpoint(noisy=self.noisy))
        used = unit.times(work + run_off)
        return (spent if spent.candidates else Ledger()).plus(
            seed_work=work,
            work=run_off,
            full_evals=run_off,
            evaluation_seconds=used.seconds,
            seconds=starting + used.seconds,
            tokens=used.tokens,
            cost=used.dollars,
            solver_tokens=used.tokens,
            solver_cost=used.dollars,
            unpriced=not self.priced,
        )


def _prices(projection: Projection) -> Prices:
    return projection.driver.pace(Knowledge(ledger=projection.after(1))).prices
