"""Counterfactual exploration: some denied candidates are evaluated anyway, to audit the denials."""

from dataclasses import dataclass

from evoalloc_core.allocation.allocator import Allocator, Brief, Verdict
from evoalloc_core.base.randomness import derive
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.records.tables import Case, Counterfactual


@dataclass(frozen=True)
class Draw:
    probability: float
    explored: bool

    @classmethod
    def toss(cls, allocator: Allocator, brief: Brief, denial: Verdict) -> "Draw":
        situation = allocator.situation
        probability = allocator.exploration_probability(denial)
        coin = derive(situation.seed, situation.generation, brief.slot, "explore").random()
        return cls(probability, coin < probability)

    def row(self, case: Case, plan: Plan) -> Counterfactual:
        known = case.cause == "explore"
        return Counterfactual(
            candidate_id=case.candidate_id,
            generation=case.generation,
            probability=self.probability,
            explored=known,
            score=case.score,
            new_best=case.outcome == "new_best" if known else None,
            beat_parent=plan.beats(case.score, case.parent_score) if known else None,
        )
