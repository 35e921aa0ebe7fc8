"""Which model proposes, with which operator, and for which evolve block."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from evoalloc_core.programs import blocks
from evoalloc_core.proposal.policy.returns import LEAST_COST, Odds, Prior, Returns, Yield
from evoalloc_core.records.tables import Candidate
from evoalloc_core.settings.run import Settings
from evoalloc_core.settings.search import SpendingSettings

MODEL_HALF_LIFE = 64
MODEL_OWN_HALF_LIFE = 48
"""A model's results also decay with its own use, since its gains run out; an idle one's do not."""
MODELS = Prior(hope=1.0, greed=4, floor=0.001)
"""An optimistic prior: the expensive model is tried once the cheap one stops gaining, and not before."""
OPERATOR_HALF_LIFE = 100
OPERATORS = Prior(strength=3)
"""Operators differ less than models, so it takes more to tell them apart."""


@dataclass(frozen=True)
class Bandit:
    models: Returns = field(default_factory=Returns)
    operators: Mapping[str, Returns] = field(default_factory=dict)
    """For each model: one that cannot write a diff may still rewrite well."""

    def model_odds(self, settings: Settings, prices: Mapping[str, float | None], rng: random.Random) -> Odds:
        """Over the models that have an entry in `prices`: what a typical request is listed at."""
        weights = {name: settings.proposers[name] for name in prices}
        if not settings.spending.choose_model:
            return Odds(weights)
        cost_weight = settings.spending.cost_weight
        if self.models.tallies or None in prices.values() or not any(prices.values()):
            return self.models.odds(weights, rng, cost_weight=cost_weight, prior=MODELS)
        dearest = max(price or 0.0 for price in prices.values())
        costs = {name: max(LEAST_COST, (price or 0.0) / dearest) for name, price in prices.items()}
        return Odds(
            {name: weights[name] / costs[name] ** cost_weight for name in prices},
            dict.fromkeys(prices, "by weight and list price"),
        )

    def operator_odds(self, settings: Settings, model: str | None, rng: random.Random) -> Odds:
        weights = {str(name): weight for name, weight in settings.search.operators.items()}
        if model is None or model not in self.operators or not settings.spending.choose_operator:
            return Odds(weights)
        cost_weight = settings.spending.cost_weight
        return self.operators[model].odds(weights, rng, cost_weight=cost_weight, prior=OPERATORS)

    def after(self, results: Sequence[tuple[Candidate, Yield]]) -> "Bandit":
        by_model = [(candidate.model, result) for candidate, result in results if candidate.model]
        operators = dict(self.operators)
        for model in dict(by_model):
            own = [(candidate.operator, result) for candidate, result in results if candidate.model == model]
            operators[model] = operators.get(model, Returns()).after(own, OPERATOR_HALF_LIFE)
        return Bandit(self.models.after(by_model, MODEL_HALF_LIFE, MODEL_OWN_HALF_LIFE), operators)


BLOCK_HALF_LIFE = 60


def block_odds(returns: Returns, settings: SpendingSettings, seed: str, rng: random.Random) -> Odds | None:
    """Over the blocks' numbers, from 1. None if there is nothing to choose."""
    if not settings.edit_credit or (count := len(blocks.editable(seed))) == 1:
        return None
    weights = {str(number + 1): 1.0 for number in range(count)}
    return returns.odds(weights, rng, cost_weight=settings.cost_weight)


def edited(parent: str, child: str) -> Sequence[str]:
    """The blocks that did change, which need not be the one that was asked for."""
    pairs = zip(blocks.bodies(parent), blocks.bodies(child), strict=True)
    return [str(number) for number, (before, after) in enumerate(pairs, start=1) if before != after]
