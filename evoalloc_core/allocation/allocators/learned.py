"""The allocator that needs no model."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from evoalloc_core.allocation.allocator import Brief, Draft, SelfEvolving, Verdict
from evoalloc_core.allocation.allocators import learned_experiences
from evoalloc_core.allocation.cases import CaseSource
from evoalloc_core.allocation.experience import Operation
from evoalloc_core.allocation.memory import Memory
from evoalloc_core.allocation.racing.assessment import Racing, bar_of
from evoalloc_core.evaluation.trial import Evidence
from evoalloc_core.records.tables import Selectivity, Strategy

NOTICEABLE = 1.3
"""A strategy is a factor on the price, the bar. It is revised once it is out by this factor."""
OBSERVED_CASES = 60


class Learned(SelfEvolving):
    """Races each candidate against the best, while its chance to win is worth the price of the work."""

    warms_up = False  # a race needs no earlier outcomes
    exploration_rate = 0.01
    races_siblings = reopens = back_tests = weighs_proposals = True

    @cached_property
    def racing(self) -> Racing:
        return Racing(self.situation)

    def decide(self, brief: Brief, evidence: Evidence, strategy: Strategy | None) -> Verdict:
        situation = self.situation
        if situation.best is None:
            return Verdict.grant(evidence, "There is no best to compare it with.")
        if evidence.failed:
            return replace(Verdict.deny(evidence, "It failed."), chance=0.0)
        assessment, bar = self.racing.assess(brief, evidence), bar_of(strategy)
        when = f"After {assessment.estimate.share:.0%} of an evaluation" if evidence.units else "Unseen"
        goal = "join the front" if situation.front else "beat the best"
        reason = f"{when}, its chance to {goal} is {assessment.estimate.chance:.1%}"
        priced = math.isfinite(assessment.value)
        reason += f": worth {assessment.value:.2f} times the price of going on." if priced else "."
        if assessment.value < bar:  # this is where a race is lost
            verdict = Verdict.deny(evidence, reason)
        elif situation.plan.divisible and (situation.settings.racing or evidence.empty):
            verdict = Verdict("PARTIAL_EVAL", reason, self.racing.step(evidence, assessment))
        else:
            verdict = Verdict.grant(evidence, reason)
        features = assessment.estimate.note.get("traits", ())
        live = (e for e in situation.memory.experiences if e.status != "stale" and e.applies_when in features)
        return replace(assessment.noted_on(verdict), experience_ids=tuple(e.experience_id for e in live))

    def reconsider(self) -> Sequence[str]:
        return self.racing.worth_another_look(bar_of(self.situation.memory.strategy))

    def warning(self) -> str | None:
        found = self.situation.settings.evolve and self.racing.overrun
        return f"{found} Candidates now get more evaluation before they are denied." if found else None

    def exploration_probability(self, verdict: Verdict) -> float:
        return self.racing.exploration_probability(verdict, super().exploration_probability(verdict))

    def first_strategy(self) -> Draft:
        return _draft(1.0, 1.0, "Nothing is known yet, so the estimate is taken at its word.")

    def revise_experiences(self, memory: Memory, cases: CaseSource) -> Sequence[Operation]:
        known = cases.recent(OBSERVED_CASES, known=True)
        return list(learned_experiences.operations(self.racing.estimator.effects, memory.experiences, known))

    def reflect(self, memory: Memory, cases: CaseSource) -> Draft | None:
        """The highest bar at which the recent cases would have kept to `allocator.risk`."""
        risk, losses, strategy = self.racing.risk, self.racing.losses, memory.strategy
        if risk == 0 or not strategy or not losses.cases:
            return None
        bar = bar_of(strategy)
        first = bar if strategy.strategy_id == "s1" else float(strategy.parameters.get("first_bar", 1))
        wanted = losses.bar(risk, self.racing.price, first) if risk else first / losses.surprise
        if 1 / NOTICEABLE < wanted / bar < NOTICEABLE:
            return None
        rationale = f"Denials lost about {losses.share:.0%} of the last {len(losses.cases)} cases' new bests"
        rationale += f", and allocator.risk allows {risk:.0%}." if risk else "."
        if losses.explored:
            rationale += f" Exploration found {losses.explored} of them."
        return _draft(float(f"{wanted:.2g}"), first, rationale)


def _draft(bar: float, first: float, rationale: str) -> Draft:
    text = (
        f"Go on with a candidate while its chance of a new best is worth {bar:g} times the price of the work."
    )
    selectivity: Selectivity = "low" if bar <= 1 else "medium" if bar < 2 else "high"
    return Draft(selectivity, text, rationale, {"bar": bar, "first_bar": first})
