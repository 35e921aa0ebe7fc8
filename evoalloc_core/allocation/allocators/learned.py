"""The allocator that needs no model."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from evoalloc_core.allocation.allocator import Brief, Draft, SelfEvolving, Verdict
from evoalloc_core.allocation.allocators import learned_experiences
from evoalloc_core.allocation.cases import CaseSource
from evoalloc_core.allocation.experience import Operation
from evoalloc_core.allocation.memory import Memory
from evoalloc_core.allocation.racing.assessment import Racing, surplus
from evoalloc_core.allocation.racing.estimator import WINDOW
from evoalloc_core.evaluation.trial import Evidence
from evoalloc_core.records.tables import Case, Selectivity, Strategy

BARS: dict[float, Selectivity] = {0.6: "low", 0.8: "low", 1.0: "low", 1.25: "medium", 1.6: "high"}
"""A strategy is a threshold, or bar: a step is taken if its expected gain over its price reaches it."""
OBSERVED_CASES = 60


class Learned(SelfEvolving):
    """Races each candidate against the best, while its chance to win is worth the price of the work."""

    warms_up = False  # a race needs no earlier outcomes
    exploration_rate = 0.01

    @cached_property
    def racing(self) -> Racing:
        return Racing(self.situation)

    def decide(self, brief: Brief, evidence: Evidence, strategy: Strategy | None) -> Verdict:
        situation = self.situation
        if situation.best is None:
            return Verdict.grant(evidence, "There is no best to compare it with.")
        if evidence.failed:
            return replace(Verdict.deny(evidence, "It failed."), chance=0.0)
        assessment, bar = self.racing.assess(brief, evidence), _bar(strategy)
        when = f"After {assessment.estimate.share:.0%} of an evaluation" if evidence.units else "Unseen"
        reason = (
            f"{when}, its chance to beat the best is {assessment.estimate.chance:.1%}: "
            f"worth {assessment.value:.2f} times the price of going on."
        )
        if assessment.value < bar:  # this is where a race is lost
            verdict = Verdict.deny(evidence, reason)
        elif situation.plan.divisible and (situation.settings.racing or evidence.empty):
            verdict = Verdict("PARTIAL_EVAL", reason, self.racing.step(evidence, assessment))
        else:
            verdict = Verdict.grant(evidence, reason)
        features = assessment.estimate.note.get("traits", ())
        live = (e for e in situation.memory.experiences if e.status != "stale" and e.applies_when in features)
        return replace(assessment.noted_on(verdict), experience_ids=tuple(e.experience_id for e in live))

    def exploration_probability(self, verdict: Verdict) -> float:
        return self.racing.exploration_probability(verdict, super().exploration_probability(verdict))

    def first_strategy(self) -> Draft:
        return _draft(1.0, "Nothing is known yet, so the estimate is taken at its word.")

    def revise_experiences(self, memory: Memory, cases: CaseSource) -> Sequence[Operation]:
        known = cases.recent(OBSERVED_CASES, known=True)
        return list(learned_experiences.operations(self.racing.estimator.effects, memory.experiences, known))

    def reflect(self, memory: Memory, cases: CaseSource) -> Draft | None:
        """The next bar up or down, if it does better on half of the past cases. `holds_up` tries the rest."""
        fitted, bar, bars = _half(cases, 0), _bar(memory.strategy), list(BARS)
        place = min(range(len(bars)), key=lambda n: abs(bars[n] - bar))
        gains = {
            other: surplus(fitted, other) - surplus(fitted, bar)
            for other in bars[max(0, place - 1) : place + 2]
        }
        choice = max(gains, key=gains.__getitem__)
        if gains[choice] <= 0:
            return None
        return _draft(
            choice, f"On {len(fitted)} past cases it would have been ahead by {gains[choice]:.2f} new bests."
        )

    def holds_up(self, challenger: Strategy, incumbent: Strategy, cases: CaseSource) -> bool:
        unfitted = _half(cases, 1)
        return surplus(unfitted, _bar(challenger)) > surplus(unfitted, _bar(incumbent))


def _bar(strategy: Strategy | None) -> float:
    return float(strategy.parameters.get("bar", 1)) if strategy else 1.0


def _half(cases: CaseSource, which: int) -> list[Case]:
    known = cases.recent(WINDOW // 2, known=True)
    return [case for case in known if zlib.crc32(case.candidate_id.encode()) // 7 % 2 == which]


def _draft(bar: float, rationale: str) -> Draft:
    text = (
        f"Go on with a candidate while its chance of a new best is worth {bar:g} times the price of the work."
    )
    return Draft(BARS[bar], text, rationale, {"bar": bar})
