"""One estimate of gain per cost, for any set of options that proposals can be spent on."""

import math
import random
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from evoalloc_core.budget.ledger import Ledger

DRAWS = 50
LEAST_COST = 0.02
"""As a share of the dearest option's. A free model still uses up evaluations and time."""
COST_MEMORY = 20
UNKNOWN_COST = 10
"""A coding agent that reports no cost counts as this many times the dearest option that has one."""


@dataclass(frozen=True)
class Prior:
    """What is believed of options before they are tried, and how boldly the evidence is followed."""

    strength: float = 1.0
    """The prior counts for as much as this many typical gains."""
    hope: float | None = None
    """The gain expected of one proposal of the dearest option. None expects what all have averaged."""
    greed: float = 2
    """Chances are raised to this power. A run is too short to explore as much as Thompson sampling does."""
    floor: float = 0.01
    """Added to each option's chance of being the best, so that none is given up for good."""


USUAL = Prior()


@dataclass(frozen=True)
class Yield:
    """What one proposal cost, and what it gave."""

    gain: float
    weight: float
    """Its importance weight: 0 if its outcome is unknown, over 1 if it was explored."""
    bill: Ledger
    """For its requests, the solver's apart."""
    evaluation: float = 0.0
    """What its evaluation cost, in average proposals."""


@dataclass(frozen=True)
class Tally:
    """An option's history. `gain` and `known`, its count of outcomes, decay; costs are recent means."""

    tries: int = 0
    known: float = 0.0
    gain: float = 0.0
    tokens: float = 0.0
    dollars: float | None = None
    evaluation: float = 0.0

    def plus(self, result: Yield) -> "Tally":
        step = 1 / min(self.tries + 1, COST_MEMORY)
        bill, dollars = result.bill, result.bill.known_cost
        if dollars is not None and self.dollars is not None:
            dollars = self.dollars + step * (dollars - self.dollars)
        tokens = self.tokens + step * (bill.tokens - self.tokens)
        # A coding agent's call that reported nothing, as after a crash, leaves the means as they were.
        if bill.agent_unpriced:
            dollars = self.dollars
        if bill.agent_calls and not (bill.tokens and self.tokens):
            tokens = bill.tokens or self.tokens
        return Tally(
            tries=self.tries + 1,
            known=self.known + result.weight,
            gain=self.gain + result.weight * result.gain,
            tokens=tokens,
            dollars=dollars,
            evaluation=self.evaluation + step * (result.evaluation - self.evaluation),
        )

    def cost(self, *, priced: bool) -> float | None:
        """In dollars if `priced`, else in tokens. None if it was not free, but has no such figure."""
        return self.dollars if priced else self.tokens or (0.0 if self.dollars == 0 else None)

    def faded(self, half_lives: float) -> "Tally":
        kept = 0.5**half_lives
        return replace(self, known=self.known * kept, gain=self.gain * kept)


@dataclass(frozen=True)
class Odds:
    """The chance that a proposal goes to each option."""

    weights: Mapping[str, float]
    grounds: Mapping[str, str] = field(default_factory=dict)

    def draw(self, rng: random.Random) -> str:
        return rng.choices(list(self.weights), list(self.weights.values()))[0]

    def chance(self, option: str) -> float:
        return self.weights[option] / sum(self.weights.values())

    def reason(self, option: str) -> str:
        return self.grounds.get(option, "by weight alone")


@dataclass(frozen=True)
class Returns:
    tallies: Mapping[str, Tally] = field(default_factory=dict)

    def __getitem__(self, option: str) -> Tally:
        return self.tallies.get(option, Tally())

    def after(
        self, results: Sequence[tuple[str, Yield]], half_life: float, own_half_life: float = math.inf
    ) -> "Returns":
        """With these results.

        Older ones count half once `half_life` of the dearest option is spent, and half again once their own
        option has had `own_half_life` more outcomes.
        """
        costs = self._costs([*self.tallies, *(option for option, _ in results)])
        age = sum(costs[option] for option, _ in results) / half_life
        outcomes = Counter(option for option, result in results if result.weight)
        tallies = {o: tally.faded(age + outcomes[o] / own_half_life) for o, tally in self.tallies.items()}
        for option, result in results:
            tallies[option] = tallies.get(option, Tally()).plus(result)
        return Returns(tallies)

    def odds(
        self,
        weights: Mapping[str, float],
        rng: random.Random,
        *,
        cost_weight: float,
        prior: Prior = USUAL,
    ) -> Odds:
        """Spending in proportion to each option's weight and its chance of gaining most for its cost.

        Gains are taken as a Poisson process in money spent, which gives each rate a gamma posterior.
        """
        options = [option for option, weight in weights.items() if weight > 0]
        if len(options) == 1 or not any(self[option].tries for option in options):
            return Odds(weights)
        costs = {option: cost**cost_weight for option, cost in self._costs(options).items()}
        spent = {option: self[option].known * costs[option] for option in options}
        pooled = (1 + sum(self[option].gain for option in options)) / (1 + sum(spent.values()))

        def rate(option: str) -> float:
            # A hope rests on as many proposals for each option, so a cheap one soon loses it by failing.
            strength = prior.strength * (costs[option] if prior.hope else 1)
            exposure = strength / (prior.hope or pooled) + spent[option]
            return rng.gammavariate(strength + self[option].gain, 1 / exposure)

        wins = Counter(max(options, key=rate) for _ in range(DRAWS))
        return Odds(
            # Dividing by cost shares out money. Sharing out slots would give most of it to the dearest.
            {o: weights[o] * ((wins[o] / DRAWS) ** prior.greed + prior.floor) / costs[o] for o in options},
            {o: f"{self._record(o, options)}; {wins[o] / DRAWS:.0%} likely to pay best" for o in options},
        )

    def _priced(self, options: Iterable[str]) -> bool:
        """Whether costs are compared in dollars. An option that has reported nothing has no say."""
        prices = [self[o].dollars for o in options if self[o].tokens or self[o].dollars is not None]
        return None not in prices and any(prices)

    def _costs(self, options: Sequence[str]) -> dict[str, float]:
        """As shares of the dearest. An untried option is taken to be cheap, so that it is tried soon."""
        priced = self._priced(options)
        known = {option: self[option].cost(priced=priced) for option in options if self[option].tries}
        if not known:
            return dict.fromkeys(options, 1.0)
        if not any(known.values()):
            known = {option: None if cost is None else 1.0 for option, cost in known.items()}
        unknown = UNKNOWN_COST * max(filter(None, known.values()), default=1.0)
        tried = {option: unknown if cost is None else cost for option, cost in known.items()}
        average = fmean(tried.values(), [self[option].tries for option in tried])
        tried = {option: own + average * self[option].evaluation for option, own in tried.items()}
        cheapest, dearest = min(tried.values()), max(tried.values())
        return {option: max(LEAST_COST, tried.get(option, cheapest) / dearest) for option in options}

    def _record(self, option: str, options: Sequence[str]) -> str:
        if not (tally := self[option]).tries:
            return "not tried yet"
        own = tally.cost(priced=(priced := self._priced(options)))
        cost = "an unknown cost" if own is None else f"${own:.2g}" if priced else f"{own:.0f} tokens"
        more = f" and evaluation worth {tally.evaluation:.2g} proposals" if tally.evaluation else ""
        return f"gained {tally.gain:.2f} in {tally.known:.1f} recent outcomes, at {cost} each{more}"
