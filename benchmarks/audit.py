"""How often the audit's 90% interval holds the truth, on simulated candidates whose scores are all known.

python benchmarks/audit.py [RUNS [FIRST_SEED]]
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from evoalloc_core.allocation.allocator import Brief
from evoalloc_core.allocation.allocators import allocator_for
from evoalloc_core.allocation.audit import Hidden, audit
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.settings.layers import Layer, resolve
from tests.support.allocating import Simulation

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


def child_of(parent: Sequence[float], regime: Regime, rng: np.random.Generator) -> list[float]:
    if rng.random() < regime.jackpots:
        change = rng.normal(-0.5, 0.3, PLAN.size)
        change[rng.integers(PLAN.size)] += 0.6 * PLAN.size
    else:
        change = rng.normal(rng.normal(-0.6, 0.4), 0.7, PLAN.size)
    return list(map(float, parent + change))


def simulate(regime: Regime, seed: int) -> tuple[int, Hidden | None]:
    """How many denials beat the best and the evaluated candidates before them, and what the audit says."""
    settings = resolve([Layer("the benchmark", {"seed": seed, "allocator": regime.allocator})])
    allocator, rng = allocator_for(settings), np.random.default_rng(seed)
    if regime.allocator["name"] == "random":  # it gives no chances, like an LLM, but does not explore
        allocator = type("Exploring", (allocator,), {"explores": True})
    simulation = Simulation(settings.model_copy(update={"budget": None}), PLAN, allocator)
    scores = {"seed": list(map(float, rng.normal(10, 1, PLAN.size)))}
    simulation.generation([Brief(candidate_id="seed", slot=0, parent_id=None)], [scores["seed"]])
    hidden = 0
    for number in range(ROUNDS):
        parent = simulation.known.best_id
        briefs = [Brief(candidate_id=f"{number}-{n}", slot=n, parent_id=parent) for n in range(ROUND_SIZE)]
        scores |= {brief.candidate_id: child_of(scores[parent], regime, rng) for brief in briefs}
        cases, _ = simulation.generation(briefs, [scores[brief.candidate_id] for brief in briefs])
        leader = mean(scores[parent])
        for case in cases:
            score = mean(scores[case.candidate_id])
            if not PLAN.beats(score, leader):
                continue
            if case.outcome:
                leader = score
            else:
                hidden += 1
    return hidden, audit(simulation.driver.history.all())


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
