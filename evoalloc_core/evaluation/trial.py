"""A trial: the results of one evaluation of one candidate, step by step. No unit is run twice."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from statistics import mean
from typing import Any, Literal

from evoalloc_core.base.direction import differ
from evoalloc_core.base.prompts import clip
from evoalloc_core.evaluation.constraints import breach_of, why_failed
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.results import FEEDBACK_CHARACTERS, is_finite
from evoalloc_core.evaluation.runner import UnitResult
from evoalloc_core.records.tables import Case, Cause, Evaluation, InstanceResult, Split, Status

Measure = Callable[[Sequence[int]], Sequence[UnitResult]]
"""Gives the units' results in order. It ends early at a failure, or when a limit is reached."""
Opener = Callable[[], AbstractContextManager[Measure]]
"""Opens an evaluation of one program, in a fresh process."""


@dataclass(frozen=True)
class Evidence:
    """The results of the units that someone asked for, and of no others."""

    units: tuple[int, ...] = ()
    scores: tuple[float, ...] = ()
    """One for each of `units`."""
    status: Status = "ok"
    score: float | None = None
    """Their aggregate, or the last stage's or point's. None if it is `empty` or `failed`."""
    metrics: Mapping[str, Any] = field(default_factory=dict)
    feedback: str = ""
    rivals: tuple[tuple[float, ...], ...] = ()
    """For an allocator that `races_siblings`: the scores on `units` of each candidate in an earlier slot of
    the generation that ran them all. There are none for stages, after a failure, or in ask/tell."""
    further: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """With several objectives: the values on `units` of each but the score, if every unit reports it."""
    violation: float | None = None
    """If it `failed` only by breaking constraints: by how much."""

    @property
    def failed(self) -> bool:
        return self.status != "ok"

    @property
    def empty(self) -> bool:
        return not self.units and not self.failed

    @property
    def why_failed(self) -> str:
        return why_failed(self.feedback, self.violation)


@dataclass(frozen=True)
class Evaluate:
    """A request for one step of evaluation."""

    units: tuple[int, ...]
    """All that the step is about, including units that earlier steps have run."""
    missing: tuple[int, ...]
    """The units to run, as a `Measure` takes them."""
    fidelity: Literal["partial", "full"]
    cause: Cause


@dataclass(frozen=True)
class Trial:
    candidate_id: str
    generation: int
    plan: Plan
    split: Split = "search"
    rerun: int = 0
    """From 1, the same units on repeats that no earlier rerun has had."""
    results: Mapping[int, UnitResult] = field(default_factory=dict)
    steps: tuple[Evaluation, ...] = ()
    cut: bool = False
    """Whether a limit ended the last step before it had an answer."""
    inherited: frozenset[int] = frozenset()
    """The units that an earlier case of the same program paid for."""
    skipped: frozenset[int] = frozenset()
    """The steps that it never took, as it ended after fewer than the seed."""

    @property
    def work(self) -> float:
        return sum(step.work for step in self.steps)

    @property
    def returned(self) -> tuple[str, ...]:
        return tuple(self.results[unit].returned for unit in sorted(self.results))

    @property
    def ran_through(self) -> bool:
        """Whether every call gave a score, even if a constraint then took it away."""
        evidence = self.evidence()
        return not evidence.failed or evidence.violation is not None

    def continuing(self, case: Case) -> "Trial":
        """The trial with a denied case's results. Each has the case's metrics, so that means stay right,
        but its own value of an objective."""
        remarks = case.unit_feedback or (case.feedback,) * len(case.units)
        seconds = (case.call_seconds or 0.0) / (max(1, len(case.units)) if self.plan.steps else 1)
        results = {}
        for place, unit in enumerate(case.units):
            own = {name: values[place] for name, values in case.unit_objectives.items()}
            results[unit] = UnitResult(
                "ok", case.unit_scores[place], seconds, {**case.metrics, **own}, remarks[place]
            )
        return replace(self, results=results, inherited=frozenset(results))

    def request(self, cause: Cause, units: Iterable[int] | None = None) -> Evaluate:
        """The step that evaluates these units or, by default, all. A stage needs every stage before it."""
        if units is None:
            wanted = tuple(range(self.plan.size))
        else:
            wanted = tuple(range(max(units) + 1) if self.plan.staged else units)
        failed = any(self.results[unit].score is None for unit in wanted if unit in self.results)
        missing = (self.rerun * self.plan.size + unit for unit in wanted if unit not in self.results)
        return Evaluate(
            wanted, () if failed else tuple(missing), "full" if units is None else "partial", cause
        )

    def after(self, request: Evaluate, results: Sequence[UnitResult]) -> "Trial":
        """The trial with the results of a step, which may be fewer than were asked for."""
        fresh = {
            unit % self.plan.size: result for unit, result in zip(request.missing, results, strict=False)
        }
        trial = replace(self, results={**self.results, **fresh})._filled_in()
        evidence = trial.evidence(request.units)
        cut = not evidence.failed and len(evidence.units) < len(request.units)
        # Steps cannot be taken up in the middle, so a reopened candidate has taken its earlier ones again.
        again = self.inherited if self.plan.steps and fresh and not self.steps else ()
        paid = {*again, *fresh, *([self.plan.size - 1] if trial.skipped != self.skipped else ())}
        if not fresh and (cut or request.fidelity == "partial"):
            return replace(trial, cut=cut)
        step = Evaluation(
            candidate_id=self.candidate_id,
            generation=self.generation,
            step=self.rerun * (self.plan.size + 1) + len(self.steps),
            fidelity="partial" if cut else request.fidelity,
            cause=request.cause,
            status=evidence.status,
            score=evidence.score,
            work=0.0 if self.split == "holdout" else self.plan.work(sorted(paid)),
            seconds=sum(result.seconds + result.setup_seconds for result in fresh.values()),
            metrics=evidence.metrics,
            feedback=evidence.feedback,
        )
        return replace(trial, steps=(*self.steps, step), cut=cut)

    def _filled_in(self) -> "Trial":
        """After an early end: with the result in the last unit, and those before it filled in."""
        last, end = self.plan.size - 1, max(self.results, default=0)
        if not self.plan.steps or end == last or not self.results or not self.results[end].ended:
            return self
        if (result := self.results[end]).score is None:
            return self
        level = self.results[end - 1].score if end and self.plan.steps == "curve" else result.score
        filled = dict.fromkeys(range(end, last), UnitResult("ok", level))
        return replace(self, results={**self.results, **filled, last: result}, skipped=frozenset(filled))

    def run(self, opener: Opener, cause: Cause, units: Iterable[int] | None = None) -> "Trial":
        """Evaluate in a single step, where there is nothing to decide."""
        request = self.request(cause, units)
        with opener() as measure:
            return self.after(request, measure(request.missing))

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
        reported = [result.metrics for result in known.values()]
        metrics = reported[-1] if self.plan.staged else _merged(reported, self.plan)
        score = self.plan.score([scores[unit] for unit in sorted(scores)])
        last = next((result for result in known.values() if result.total is not None), None)
        if last and last.total is not None and len(known) == self.plan.size:
            if differ(score, last.total):  # shares of a huge penalty have lost their digits
                values = (last.total,) * len(values)
            score, feedback = last.total, last.feedback or feedback
        if breach := breach_of(self.plan, reported, score):
            feedback = clip(f"{breach.cause}\n{feedback}".strip(), FEEDBACK_CHARACTERS)
            return Evidence(seen, values, "invalid", None, metrics, feedback, violation=breach.violation)
        further = {
            name: [float(each[name]) for each in reported]
            for name in self.plan.further
            if not self.plan.staged and all(name in each for each in reported)
        }
        return Evidence(seen, values, "ok", score, metrics, feedback, further=further)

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
            if unit not in self.inherited and unit not in self.skipped
        ]
        return [*self.steps, *instances]


def _merged(reported: Sequence[Mapping[str, Any]], plan: Plan) -> dict[str, Any]:
    """The mean of each numeric metric, and the last value of any other. A truth value is numeric if a
    constraint bounds its mean."""
    shares = {constraint.metric for constraint in plan.constraints if constraint.on_mean}
    values: dict[str, list[Any]] = {}
    for metrics in reported:
        for name, value in metrics.items():
            is_counted = name in shares and isinstance(value, bool)
            values.setdefault(name, []).append(int(value) if is_counted else value)
    return {
        name: mean(seen) if len(seen) > 1 and all(map(is_finite, seen)) else seen[-1]
        for name, seen in values.items()
    }
