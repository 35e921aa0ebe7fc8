"""How often the audit's 90% interval holds the truth, on simulated candidates whose scores are all known.

python benchmarks/audit.py [RUNS [FIRST_SEED]]
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import mean, median
from typing import Any, NoReturn

import numpy as np

from evoalloc_core.allocation.allocator import Brief
from evoalloc_core.allocation.audit import Hidden, audit
from evoalloc_core.allocation.driver import Desk
from evoalloc_core.budget.ledger import Budget, Ledger
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.runner import UnitResult
from evoalloc_core.settings.layers import Layer, resolve

PLAN, ROUNDS, ROUND_SIZE = Plan(12), 8, 20


@dataclass(frozen=True)
class Regime:
    allocator: dict[str, Any]
    jackpots: float = 0.0
    """The share of candidates that lose a little on every instance but one, which wins it all back."""


REGIMES = {
    "learned, well-behaved": Regime({"name": "learned"}),
    "learned, badly behaved": Regime({"name": "learned"}, jackpots=0.05),
    "learned, badly behaved, 30% explored": Regime({"name": "learned", "exploration_rate": 0.3}, 0.05),
    "random, uniform 30% explored": Regime({"name": "random", "exploration_rate": 0.3}),
}


def no_model(_: object) -> NoReturn:
    raise AssertionError("These allocators ask no model.")


def measure(scores: Sequence[float], units: Sequence[int]) -> list[UnitResult]:
    return [UnitResult("ok", scores[unit]) for unit in units]


def child_of(parent: Sequence[float], regime: Regime, rng: np.random.Generator) -> list[float]:
    if rng.random() < regime.jackpots:
        change = rng.normal(-0.5, 0.3, PLAN.size)
        change[rng.integers(PLAN.size)] += 0.6 * PLAN.size
    else:
        change = rng.normal(rng.normal(-0.6, 0.4), 0.7, PLAN.size)
    return list(map(float, parent + change))


def simulate(regime: Regime, seed: int) -> tuple[int, Hidden | None]:
    """The new bests that were truly hidden, and what the audit says."""
    settings = resolve([Layer("the benchmark", {"seed": seed, "allocator": regime.allocator})])
    desk, rng = Desk(settings, PLAN, Budget(Ledger()), lambda _: no_model), np.random.default_rng(seed)
    if regime.allocator["name"] == "random":  # it gives no chances, like an LLM, but does not explore
        desk._allocator = type("Exploring", (desk._allocator,), {"explores": True})
    scores = {"seed": list(map(float, rng.normal(10, 1, PLAN.size)))}
    case, rows = desk.seed(
        Brief(candidate_id="seed", slot=0, parent_id=None), partial(measure, scores["seed"])
    )
    desk.close([case], rows)
    hidden = 0
    for number in range(ROUNDS):
        parent = desk.best.candidate_id if desk.best else "seed"
        briefs = [Brief(candidate_id=f"{number}-{n}", slot=n, parent_id=parent) for n in range(ROUND_SIZE)]
        scores |= {brief.candidate_id: child_of(scores[parent], regime, rng) for brief in briefs}
        played = [e.play(partial(measure, scores[e.brief.candidate_id])) for e in desk.open(briefs)]
        cases = [case for case, _ in played]
        hidden += sum(not c.outcome and PLAN.beats(mean(scores[c.candidate_id]), c.best_score) for c in cases)
        desk.close(cases, [row for _, rows in played for row in rows])
    return hidden, audit(desk.history.recent(sys.maxsize))


def main(runs: int = 60, first: int = 1000) -> None:
    print("| regime | runs with an interval | coverage | median width | mean truth | mean estimate |")
    print("| --- | --- | --- | --- | --- | --- |")
    everything = []
    for name, regime in REGIMES.items():
        results = (simulate(regime, seed) for seed in range(first, first + runs))
        known = [(truth, said) for truth, said in results if said]
        everything += known
        print(row(name, known, runs), flush=True)
    print(row("all", everything, runs * len(REGIMES)))


def row(name: str, known: Sequence[tuple[int, Hidden]], runs: int) -> str:
    coverage = mean(said.low <= truth <= said.high for truth, said in known)
    width = median(said.high - said.low for _, said in known)
    truths, estimates = mean(truth for truth, _ in known), mean(said.estimate for _, said in known)
    return (
        f"| {name} | {len(known)} of {runs} | {coverage:.0%} | {width:g} | {truths:.1f} | {estimates:.1f} |"
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
