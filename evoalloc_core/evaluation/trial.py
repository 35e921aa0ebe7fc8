"""All that is run on one candidate. No unit is run twice, and every stretch becomes a row."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import mean
from typing import Any, Literal

from evoalloc_core.base.prompts import clip
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.results import FEEDBACK_CHARACTERS
from evoalloc_core.evaluation.runner import UnitResult
from evoalloc_core.records.tables import Cause, Evaluation, InstanceResult, Split, Status

Measure = Callable[[Sequence[int]], Sequence[UnitResult]]
"""Gives the units' results in order. It ends early at a failure, or when a limit is reached."""


class Cut(Exception):
    """A limit ended an evaluation before it had an answer."""


@dataclass(frozen=True)
class Evidence:
    """The results of the units that someone asked for, and of no others."""

    units: tuple[int, ...] = ()
    scores: tuple[float, ...] = ()
    status: Status = "ok"
    score: float | None = None
    metrics: Mapping[str, Any] = field(default_factory=dict)
    feedback: str = ""

    @property
    def failed(self) -> bool:
        return self.status != "ok"

    @property
    def empty(self) -> bool:
        return not self.units and not self.failed


@dataclass
class Trial:
    candidate_id: str
    generation: int
    plan: Plan
    measure: Measure
    split: Split = "search"
    rerun: int = 0
    """From 1, the same units on repeats that no earlier rerun has had."""
    results: dict[int, UnitResult] = field(default_factory=dict)
    stretches: list[Evaluation] = field(default_factory=list)

    @property
    def work(self) -> float:
        return sum(stretch.work for stretch in self.stretches)

    def partial(self, units: Sequence[int], cause: Cause) -> Evidence:
        """A stage brings with it all the stages before it."""
        return self._stretch(range(max(units) + 1) if self.plan.staged else units, "partial", cause)

    def full(self, cause: Cause) -> Evidence:
        return self._stretch(range(self.plan.size), "full", cause)

    def evidence(self, units: Sequence[int] | None = None) -> Evidence:
        """What is known of these units; by default, of all that were run."""
        known = {u: self.results[u] for u in (self.results if units is None else units) if u in self.results}
        scores = {unit: result.score for unit, result in known.items() if result.score is not None}
        seen, values = tuple(scores), tuple(scores.values())
        if failure := next((result for result in known.values() if result.score is None), None):
            return Evidence(seen, values, failure.status, None, failure.metrics, failure.feedback)
        if not known:
            return Evidence()
        worst_first = sorted(scores, key=lambda unit: self.plan.sign * scores[unit])
        remarks = dict.fromkeys(known[unit].feedback for unit in worst_first if known[unit].feedback)
        feedback = clip("\n".join(list(remarks)[:3]), FEEDBACK_CHARACTERS)
        metrics = known[seen[-1]].metrics if self.plan.staged else _merged(list(known.values()))
        return Evidence(seen, values, "ok", self.plan.score(values), metrics, feedback)

    def rows(self) -> list[Evaluation | InstanceResult]:
        instances = [
            InstanceResult(
                candidate_id=self.candidate_id,
                generation=self.generation,
                split=self.split,
                instance=unit % self.plan.instances,
                repeat=self.rerun * self.plan.repeats + unit // self.plan.instances,
                status=result.status,
                score=result.score,
                seconds=result.seconds,
            )
            for unit, result in self.results.items()
        ]
        return [*self.stretches, *instances]

    def _stretch(self, units: Sequence[int], fidelity: Literal["partial", "full"], cause: Cause) -> Evidence:
        doomed = any(self.results[unit].score is None for unit in units if unit in self.results)
        missing = [] if doomed else [unit for unit in units if unit not in self.results]
        shifted = [self.rerun * self.plan.size + unit for unit in missing]
        fresh = dict(zip(missing, self.measure(shifted) if missing else (), strict=False))
        self.results |= fresh
        evidence = self.evidence(units)
        cut = not evidence.failed and len(fresh) < len(missing)
        if fresh or (fidelity == "full" and not cut):
            stretch = Evaluation(
                candidate_id=self.candidate_id,
                generation=self.generation,
                step=self.rerun * (self.plan.size + 1) + len(self.stretches),
                fidelity="partial" if cut else fidelity,
                cause=cause,
                status=evidence.status,
                score=evidence.score,
                work=0.0 if self.split == "holdout" else self.plan.work(list(fresh)),
                seconds=sum(result.seconds for result in fresh.values()),
                metrics=evidence.metrics,
                feedback=evidence.feedback,
            )
            self.stretches.append(stretch)
        if cut:
            raise Cut
        return evidence


def _merged(results: Sequence[UnitResult]) -> dict[str, Any]:
    """The mean of each numeric metric, and the last value of any other."""
    values: dict[str, list[Any]] = {}
    for result in results:
        for name, value in result.metrics.items():
            values.setdefault(name, []).append(value)
    return {
        name: mean(seen) if len(seen) > 1 and all(type(v) in (int, float) for v in seen) else seen[-1]
        for name, seen in values.items()
    }
