"""The allocator that needs no model."""

import math
from collections.abc import Sequence
from statistics import NormalDist, mean, stdev

from evoalloc_core.allocation.allocator import Brief, Draft, SelfEvolving, Verdict
from evoalloc_core.allocation.cases import CaseSource
from evoalloc_core.allocation.experience import Operation
from evoalloc_core.allocation.memory import Memory
from evoalloc_core.evaluation.trial import Evidence
from evoalloc_core.randomness import derive
from evoalloc_core.records import Selectivity, Strategy

BARS: dict[Selectivity, float] = {"low": 0.05, "medium": 0.15, "high": 0.3}


class Learned(SelfEvolving):
    """Races each candidate against the best on the same instances, and stops when a win is unlikely."""

    def decide(self, brief: Brief, evidence: Evidence, strategy: Strategy | None) -> Verdict:
        situation, seen = self.situation, len(evidence.units)
        plan, best = situation.plan, situation.best
        if evidence.failed:
            return Verdict.deny(evidence, "It failed on an instance.")
        if best is None or strategy is None or not plan.divisible:
            return Verdict.grant(evidence, "There is no cheaper evidence to be had.")
        if plan.staged:
            if seen and plan.beats(best.unit_scores[seen - 1], evidence.score):
                return Verdict.deny(evidence, f"It is behind the best after stage {seen}.")
            return Verdict("PARTIAL_EVAL", "It may yet beat the best.", (seen,))
        if seen > 1:
            gaps = [
                plan.sign * (s - best.unit_scores[u])
                for u, s in zip(evidence.units, evidence.scores, strict=True)
            ]
            error = stdev(gaps) / math.sqrt(seen) * math.sqrt(1 - seen / plan.size)
            chance = NormalDist().cdf(mean(gaps) / error) if error else float(gaps[0] > 0)
            if chance < BARS[strategy.selectivity]:
                return Verdict.deny(evidence, f"After {seen} instances, its chance to win is {chance:.0%}.")
        order = derive(situation.seed, situation.generation, brief.slot, "race").sample(
            range(plan.size), plan.size
        )
        step = max(2, plan.size // 12, seen)
        return Verdict("PARTIAL_EVAL", "It may yet beat the best.", tuple(order[seen : seen + step]))

    def exploration_probability(self, verdict: Verdict) -> float:
        return self.situation.settings.exploration_rate / 3

    def first_strategy(self) -> Draft:
        return _draft("low", "Nothing is known yet.")

    def revise_experiences(self, memory: Memory, cases: CaseSource) -> Sequence[Operation]:
        return ()

    def reflect(self, memory: Memory, cases: CaseSource) -> Draft | None:
        explored = [case for case in cases.recent(40, known=True) if case.cause == "explore"]
        missed = sum(case.outcome == "new_best" for case in explored)
        levels = list(BARS)
        level = levels.index(memory.strategy.selectivity if memory.strategy else "low") + (
            -1 if missed else 1
        )
        if not 0 <= level < len(levels):
            return None
        return _draft(levels[level], f"{missed} of {len(explored)} explored candidates were new bests.")


def _draft(selectivity: Selectivity, rationale: str) -> Draft:
    text = f"Race each candidate against the best, and stop once its chance is under {BARS[selectivity]:.0%}."
    return Draft(selectivity, text, rationale)
