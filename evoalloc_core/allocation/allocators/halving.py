"""Asynchronous successive halving, as Optuna's pruner has it: what is stopped is never taken up again."""

from collections import defaultdict
from functools import cached_property

from evoalloc_core.allocation.allocator import Allocator, Brief, Verdict
from evoalloc_core.evaluation.trial import Evidence
from evoalloc_core.records.tables import Strategy

FACTOR = 3
SMALLEST_RUNG = 1 / 27
"""As a share of the units, and never less than one. Smaller ones stop good candidates on noise."""
WINDOW = 5000
"""The cases that compete, so that the cost stays flat in the longest runs."""


class Halving(Allocator):
    """At each rung, a candidate goes on if it is in the top third of all that got there, or the first."""

    def decide(self, brief: Brief, evidence: Evidence, strategy: Strategy | None) -> Verdict:
        plan, seen, score = self.situation.plan, len(evidence.units), evidence.score
        if evidence.failed:
            return Verdict.deny(evidence, "It failed.")
        step = self._order[seen : next((rung for rung in self._rungs if rung > seen), plan.size)]
        if score is None:
            return Verdict("PARTIAL_EVAL", "Every candidate starts at the lowest rung.", step)
        rivals = self._scores_by_rung.get(seen, [])
        place = 1 + sum(plan.beats(rival, score) for rival in rivals)
        reason = f"After {seen} of {plan.size} runs it is number {place} of {len(rivals) + 1}."
        note = {"rung": seen, "score": score}
        if place > max(1, (len(rivals) + 1) // FACTOR):
            return Verdict("STOP", reason, note=note)
        return Verdict("PARTIAL_EVAL", reason, step, note=note)

    @cached_property
    def _order(self) -> tuple[int, ...]:
        return self.situation.plan.fixed_order(self.situation.seed)

    @cached_property
    def _rungs(self) -> list[int]:
        """How many units a candidate has run at each. Every stage but the last is one."""
        plan, rungs = self.situation.plan, []
        rung = 1 if plan.has_stages else max(1, round(SMALLEST_RUNG * plan.size))
        while rung < plan.size - bool(plan.steps):
            rungs.append(rung)
            rung = rung + 1 if plan.has_stages else rung * FACTOR
        return rungs

    @cached_property
    def _scores_by_rung(self) -> dict[int, list[float]]:
        history, best, found = self.situation.history, self.situation.best, defaultdict(list)
        cases = history.recent(WINDOW)
        for step in (step for case in cases for step in case.notes.get("steps", ()) if step):
            found[step["rung"]].append(step["score"])
        # A seed or an added program took no steps, but has passed every rung.
        for known in map(
            history.get, {best.candidate_id if best else None, *(case.parent_id for case in cases)}
        ):
            if known and known.cause in ("seed", "added") and known.score is not None:
                scores = [known.unit_scores[unit] for unit in self._order]
                for rung in self._rungs:
                    found[rung].append(self.situation.plan.score(scores[:rung]))
        return found
