"""Whether a candidate is worth its next step: its chance of a new best, against the price of the work."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

from evoalloc_core.allocation.allocator import Brief, Situation, Verdict
from evoalloc_core.allocation.brief import brief_from
from evoalloc_core.allocation.racing.estimator import Estimate, Estimator
from evoalloc_core.allocation.racing.fresh_proposals import FreshProposals, most_saved
from evoalloc_core.allocation.racing.losses import Losses
from evoalloc_core.allocation.racing.race import GROWTH_AGAINST_THE_CLOCK, GROWTH_WHEN_AHEAD, next_units
from evoalloc_core.evaluation.trial import Evidence
from evoalloc_core.records.tables import RECONSIDER, Strategy
from evoalloc_core.settings.allocator import DEFAULT_RISK

BLIND_PRICE = 0.5
"""With no instances to race on, the price is this multiple of `risk` times the run's rate of new bests."""
SECOND_CHANCE = 4
"""Each time that a denial is reopened, its price is divided by this."""
AHEAD = 0.4
"""A candidate with this chance takes larger steps."""
MISLED = 2
"""The chances count as wrong once exploration finds this many times the new bests that they allow for."""
FRESH_CASES = 50
"""A fresh proposal is taken to be like one of the last so many."""
FLOOR = 0.4
"""No denial is explored at less than this fraction of the exploration rate."""


def bar_of(strategy: Strategy | None) -> float:
    """The factor that a strategy puts on the price."""
    return float(strategy.parameters.get("bar", 1)) if strategy else 1.0


@dataclass(frozen=True)
class Assessment:
    """Whether a candidate is worth its next step of evaluation."""

    estimate: Estimate
    expected_work: float
    """Until its race is over, in full evaluations."""
    price: float
    """What a full evaluation must be expected to buy, in new bests."""

    @property
    def value(self) -> float:
        """What going on is expected to buy, over what it is expected to cost."""
        chance, cost = self.estimate.chance, self.price * self.expected_work
        return chance and (chance / cost if cost else math.inf)

    def noted_on(self, verdict: Verdict) -> Verdict:
        chance = self.estimate.chance
        own = {"chance": chance, "yield": chance / self.expected_work}
        rounded = {name: float(f"{value:.3g}") for name, value in own.items()}
        return replace(verdict, chance=chance, note={**self.estimate.note, **rounded})


class Racing:
    """One generation's races against the best: `assess` values the next step, and `step` gives its units."""

    def __init__(self, situation: Situation) -> None:
        self._situation = situation
        self.estimator = estimator = Estimator(situation)
        self.on_instances = estimator.races
        risk = DEFAULT_RISK if situation.settings.risk is None else situation.settings.risk
        self.price = risk * (1 if self.on_instances else BLIND_PRICE * estimator.rate)
        self.risk = None if situation.risk_is_unlimited and self.on_instances else risk
        """None if a step is priced against `FreshProposals` instead."""

    @cached_property
    def losses(self) -> Losses:
        cases, situation = self.estimator.recent, self._situation
        share = len(cases) / max(1, len(cases), situation.budget.spent.usable)
        return Losses(cases, situation.memory.new_bests * share)

    @property
    def overrun(self) -> str | None:
        """If exploration has shown that denials lose too many new bests, a sentence that says so."""
        losses, risk = self.losses, self.risk
        if not losses.explored or (losses.surprise < MISLED if risk is None else losses.share <= risk):
            return None
        limit = "more than was expected" if risk is None else f"and allocator.risk allows {risk:.0%}"
        return (
            f"Exploration found {losses.explored} of the denied candidates to be a new best. So denials have "
            f"lost about {losses.share:.0%} of the new bests, {limit}."
        )

    def assess(self, brief: Brief, evidence: Evidence) -> Assessment:
        estimate, plan = self.estimator.estimate(brief, evidence), self._situation.plan
        chance, left = estimate.chance, 1 - estimate.share
        # A winner is run to the end. A loser shows itself after about as much again as it has had,
        # and as a rule before the end.
        to_lose = min(0.9 * left, max(0.02, 1 / plan.size) + estimate.share) if self.on_instances else left
        work = max(1e-9, chance * left + (1 - chance) * to_lose)
        earlier = self._situation.history.get(brief.reopens)
        if earlier and earlier.units and plan.steps and self.risk is None and brief.operator != RECONSIDER:
            # A random mutator repeats itself by chance, and the steps would all have to be taken again.
            again = estimate.share if len(evidence.units) <= len(earlier.units) else 0
            return Assessment(estimate, work + again, self._price_of(estimate))
        # A first look costs little, and a program that is proposed again is owed one more.
        if len(evidence.units) <= len(earlier.units) if earlier else evidence.empty and self.on_instances:
            return Assessment(estimate, work, 0)
        return Assessment(estimate, work, self._price_of(estimate) * (1 / SECOND_CHANCE) ** brief.reopened)

    def step(self, evidence: Evidence, assessment: Assessment) -> tuple[int, ...]:
        """The units to run next. With racing off, one look of the fixed size."""
        situation = self._situation
        if not situation.settings.racing:
            return situation.plan.fixed_look(situation.settings.partial_share)
        plan = situation.plan
        if plan.has_stages:
            return (len(evidence.units),)
        if not self.on_instances:
            return tuple(unit for unit in range(plan.size) if unit not in evidence.units)
        when_ahead = GROWTH_AGAINST_THE_CLOCK if situation.against_the_clock else GROWTH_WHEN_AHEAD
        growth = when_ahead if assessment.estimate.chance > AHEAD else 1
        units = next_units(self.estimator.race.order, evidence, growth)
        rest = sorted(set(range(plan.size)).difference(evidence.units, units))
        # The result that follows the last step is taken with it, unless it costs something.
        return tuple(units if units and plan.work(rest) else units + rest)

    def worth_another_look(self, bar: float) -> list[str]:
        """The recent denials that would go on against today's best at a second chance's price, best first."""
        situation, plan, values = self._situation, self._situation.plan, dict[str, float]()
        for case in self.estimator.recent:
            if situation.best and case.denied and len(case.units) < plan.size:
                score = plan.score(case.unit_scores) if case.units else None
                evidence = Evidence(case.units, case.unit_scores, score=score, further=case.unit_objectives)
                assessment = self.assess(brief_from(case), evidence)
                price = self._price_of(assessment.estimate) / SECOND_CHANCE
                values[case.candidate_id] = replace(assessment, price=price).value
        return sorted((name for name in values if values[name] >= bar), key=lambda name: -values[name])

    def exploration_probability(self, denial: Verdict, rate: float) -> float:
        """`rate` on average, and more for a higher chance. Just `rate` if the chances have proved wrong."""
        if denial.chance is None or not self._usual_doubt:
            return rate
        return min(1, rate * max(FLOOR, rate, min(4, math.sqrt(denial.chance) / self._usual_doubt)))

    def _price_of(self, estimate: Estimate) -> float:
        """Whatever the risk allows, work is never priced above what it would buy from fresh proposals."""
        situation = self._situation
        if self.risk is None and estimate.prospect:
            return situation.scarcity * self._fresh_proposals.price(estimate.prospect)
        return situation.scarcity * min(self.price, self._fresh_yield / bar_of(situation.memory.strategy))

    @cached_property
    def _proposal(self) -> float:
        """What a candidate has cost, in work, by the time that it is past the screen."""
        spent = self._situation.budget.spent
        return (self._situation.prices.proposal or 0.0) * (spent.candidates + 1) / (spent.usable + 1)

    @cached_property
    def _fresh_yield(self) -> float:
        """The new bests that a unit of spending would buy now, on proposals and their evaluation."""
        if not self._proposal:
            return math.inf
        cases = self.estimator.recent[-FRESH_CASES:]
        work = (sum(case.work for case in cases) + 1) / (len(cases) + 1)
        return most_saved(self._proposal) * self.estimator.usual_chance(cases) / (self._proposal + work)

    @cached_property
    def _fresh_proposals(self) -> FreshProposals:
        estimator = self.estimator
        return FreshProposals(estimator.recent, self._situation.plan, estimator.race.slope, self._proposal)

    @cached_property
    def _usual_doubt(self) -> float:
        denied = [case for case in self.estimator.estimated if case.probability < 1]
        trusted = denied and self.losses.surprise < MISLED
        return fmean(math.sqrt(case.chance or 0) for case in denied) if trusted else 0
