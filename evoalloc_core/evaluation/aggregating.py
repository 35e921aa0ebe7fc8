"""A score that is a function of all the instances' results, such as an F1, shared out among the instances.

Starting from the best program's results, the candidate's take their places one by one. An instance's score is
the best's on it, plus the change that its result made to the function, times the number of instances. So the
mean of all of them is the function's value, and a race estimates it from some, as it does any other mean.
"""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from statistics import mean
from typing import Any

from evoalloc_core.base.direction import differ
from evoalloc_core.evaluation.results import interpret
from evoalloc_core.evaluation.runner import UnitResult
from evoalloc_core.evaluation.trial import Measure
from evoalloc_core.records.tables import Case

MOST_CALLS = 50
"""Of the function, in one step. Beyond that, results change places in groups, which share the change."""
AskFunction = Callable[[int, Mapping[str, Any]], UnitResult]
"""Has the sandbox's `Evaluator.aggregate` answer a request, for the step that ends with this unit."""


class Aggregating:
    """The `Measure` of one trial of `size` units, given one whose results have only what was `returned`."""

    def __init__(
        self, measure: Measure, ask: AskFunction, size: int, objective: str | None, best: Case | None
    ) -> None:
        self._measure, self._ask, self._size, self._objective = measure, ask, size, objective
        self._returned = dict(enumerate(best.returned)) if best else {}
        self._base = best.unit_scores if best and best.returned else (0.0,) * size
        self._total, self._left = mean(self._base), size

    def __call__(self, units: Sequence[int]) -> Sequence[UnitResult]:
        results = self._measure(units)
        if not results or results[-1].score is None:
            return results
        fresh = {unit % self._size: result for unit, result in zip(units, results, strict=False)}
        self._left -= len(fresh)
        groups, before = self._groups(fresh), list(self._returned.items())
        changes = [[(unit, fresh[unit].returned) for unit in group] for group in groups]
        self._returned |= {unit: result.returned for unit, result in fresh.items()}
        scores, totals = {unit: self._base[unit] for unit in fresh}, []
        if groups:
            request = {"results": before, "changes": changes, "whole": not self._left}
            answer = self._ask(units[len(results) - 1], request)
            totals = [interpret(each, 0, self._objective) for each in json.loads(answer.returned or "[]")]
            if (last := totals[-1] if totals else answer).score is None and not (totals and self._left):
                return [*results[:-1], replace(last, seconds=results[-1].seconds)]
        for group, total in zip(groups, totals, strict=True):
            if total.score is not None and differ(total.score, self._total):
                for unit in group:
                    scores[unit] += (total.score - self._total) * self._size / len(group)
                self._total = total.score
        *shared, final = (replace(result, score=scores[unit]) for unit, result in fresh.items())
        if not self._left:
            whole, said = totals[-1], "\n".join(filter(None, [totals[-1].feedback, final.feedback]))
            final = replace(final, total=whole.score, metrics=whole.metrics, feedback=said)
        return [*shared, final]

    def _groups(self, fresh: Mapping[int, UnitResult]) -> list[list[int]]:
        """The units whose results differ from the best's. The last step always calls the function."""
        if len(self._returned) < self._size:  # there is no best to start from
            return [list(fresh)]
        changed = [unit for unit, result in fresh.items() if result.returned != self._returned[unit]]
        changed = changed or ([] if self._left else list(fresh)[-1:])
        each = math.ceil(len(changed) / MOST_CALLS) or 1
        return [changed[start : start + each] for start in range(0, len(changed), each)]
