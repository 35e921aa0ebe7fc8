"""Which model proposes, and with which operator."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from evoalloc_core.proposal.policy.returns import LEAST_COST, Odds, Prior, Returns, Yield
from evoalloc_core.records.tables import Candidate
from evoalloc_core.settings.run import Settings

MODEL_HALF_LIFE = 64
MODEL_OWN_HALF_LIFE = 48
"""A model dries up by being used, while one that stands idle should keep its bad record."""
MODELS = Prior(hope=1.0, greed=4, floor=0.001)
"""Hopeful, so the dear model gets its turn as soon as the cheap one falters, with no costly trials before."""
OPERATOR_HALF_LIFE = 100
OPERATORS = Prior(prior=3)
"""Operators differ less than models, so it takes more to tell them apart."""


@dataclass(frozen=True)
class Bandit:
    models: Returns = field(default_factory=Returns)
    operators: Mapping[str, Returns] = field(default_factory=dict)
    """For each model: one that cannot write a diff may still rewrite well."""

    def model_odds(self, settings: Settings, prices: Mapping[str, float | None], rng: random.Random) -> Odds:
        """Over the models that have an entry in `prices`: what a typical request is listed at."""
        weights = {name: sum(m.weight for m in settings.models if m.handle == name) for name in prices}
        if not settings.spending.choose_model:
            return Odds(weights)
        cost_weight = settings.spending.cost_weight
        if self.models.tallies or None in prices.values() or not any(prices.values()):
            return self.models.odds(weights, rng, cost_weight=cost_weight, outlook=MODELS)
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
        return self.operators[model].odds(weights, rng, cost_weight=cost_weight, outlook=OPERATORS)

    def after(self, results: Sequence[tuple[Candidate, Yield]]) -> "Bandit":
        by_model = [(candidate.model, result) for candidate, result in results if candidate.model]
        operators = dict(self.operators)
        for model in dict(by_model):
            own = [(candidate.operator, result) for candidate, result in results if candidate.model == model]
            operators[model] = operators.get(model, Returns()).after(own, OPERATOR_HALF_LIFE)
        return Bandit(self.models.after(by_model, MODEL_HALF_LIFE, MODEL_OWN_HALF_LIFE), operators)
