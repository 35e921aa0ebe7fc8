"""The baseline with a fixed gate, as in OpenEvolve."""

from evoalloc_core.allocation.allocator import Allocator, Brief, Verdict
from evoalloc_core.allocation.outcome import reference_score
from evoalloc_core.evaluation.trial import Evidence
from evoalloc_core.records.tables import Strategy

LOOK = 0.27


class Cascade(Allocator):
    """A candidate must reach each stage's threshold or, where there is none, be level with the best."""

    def decide(self, brief: Brief, evidence: Evidence, strategy: Strategy | None) -> Verdict:
        situation, plan, seen = self.situation, self.situation.plan, len(evidence.units)
        if not plan.divisible:
            return Verdict("FULL_EVAL", "There is no cheaper evaluation to gate on.")
        if evidence.failed:
            return Verdict.deny(evidence, "It failed.")
        if evidence.empty:
            look = plan.fixed_order(situation.seed)[: len(plan.fixed_look(LOOK))]
            return Verdict("PARTIAL_EVAL", "Every candidate is tried at the gate.", look)
        if plan.has_stages and seen <= len(situation.thresholds):
            bar, name = situation.thresholds[seen - 1], "the threshold"
        elif (level := reference_score(situation, evidence)) is not None:
            bar, name = level, "the best program's"
        else:
            return Verdict.grant(evidence, "There is no best to compare it with.")
        if plan.beats(bar, evidence.score):
            return Verdict.deny(evidence, f"Its {evidence.score:g} falls short of {name} {bar:g}.")
        reason = f"Its {evidence.score:g} reaches {name} {bar:g}."
        return (
            Verdict("PARTIAL_EVAL", reason, (seen,)) if plan.has_stages else Verdict.grant(evidence, reason)
        )
