"""Whether steps or early stages predict the final score, going by the programs that were run to the end.

Steps must show that they do before anything is denied on them. A stage is believed until it fails to.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from evoalloc_core.allocation.cases import History
from evoalloc_core.base.direction import ROUNDING
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.records.tables import Case

WINDOW = 60
ENOUGH = 8
"""It takes this many different scores to say that something does not predict them."""
WEAK = 0.25
"""A Kendall's tau below this predicts nothing."""
SIGNIFICANT = 1.64
PRINTED = 1e-3
"""A step may be out by this share, from the rounding in a line of output."""
MOST = 0.75
"""The share of programs whose score must be just what their steps say. The rest may have forged some."""


class Agreement:
    """How early values and final scores rank the same programs."""

    def __init__(self, values: list[float], scores: list[float]) -> None:
        self.values, self.scores = (np.clip(each, -1e150, 1e150) for each in (values, scores))
        self._gaps, self._gains = _gaps(self.values), _gaps(self.scores)
        self._agree = np.sign(self._gaps) * np.sign(self._gains)
        self.tau = float(self._agree.sum() / max(1, np.count_nonzero(self._agree)))
        """Kendall's, over the pairs that differ in both."""
        self.distinct_scores = _distinct(self._gains)
        self.distinct = min(_distinct(self._gaps), self.distinct_scores)

    @property
    def significant(self) -> bool:
        count = self.distinct
        if count < 3:
            return False
        by_chance = math.sqrt(2 * (2 * count + 5) / (9 * count * (count - 1)))
        return self.tau >= max(WEAK, SIGNIFICANT * by_chance)

    @property
    def slope(self) -> float:
        """The score that a unit of the value is worth, as a rule."""
        same = self._agree > 0
        return float(np.median(self._gains[same] / self._gaps[same])) if same.any() else 1.0

    @property
    def doubt(self) -> float:
        """How far behind in value a program can be, and still score better."""
        upsets = self._gaps[self._agree < 0]
        return float(np.sqrt(np.mean(upsets**2))) if len(upsets) else 0.0

    @property
    def ties_decide(self) -> bool:
        """Whether programs with the same value have had the same score."""
        return not self._gains[self._gaps == 0].any()


@dataclass(frozen=True)
class Proof:
    plan: Plan
    history: History
    best: Case | None

    def allows(self, seen: int) -> bool:
        """Whether a candidate may be denied on its first `seen` units."""
        return self._steps_predict if self.plan.steps else seen - 1 not in self._refuted_stages

    def bears_out(self, scores: Sequence[float]) -> bool:
        """Whether these steps and their result make a new best, and agree as well as the best's do."""
        if self.best is None or not self.plan.beats(scores[-1], self.best.score):
            return False
        return self._is_exact(scores) or not self._is_exact(self.best.unit_scores)

    @property
    def warning(self) -> str | None:
        found = f"predict the score, over {len(self._finished)} full evaluations."
        if not self.plan.steps:
            stage = min(self._refuted_stages, default=None)
            left = "While that is so, it stops only the candidates that fail it."
            return None if stage is None else f"evaluate_stage{stage + 1} does not {found} {left}"
        if self._steps_predict or self.steps.distinct_scores < ENOUGH or self.steps.tau >= WEAK:
            return None
        if self.steps.tau < -2 * WEAK:
            found += " They run the other way, as a loss does beside an accuracy."
        return (
            f"The evaluator's steps do not {found} No candidate is stopped on them while that is so. Report "
            f"values that are {'higher' if self.plan.sign > 0 else 'lower'} for a better program, and check "
            f"that evaluation.steps is rightly `{self.plan.steps}`."
        )

    @cached_property
    def steps(self) -> Agreement:
        """Of all the steps together: the aggregate of the cases, or the curve's last point."""
        return self._agreement(self.plan.size - 1)

    @cached_property
    def _steps_predict(self) -> bool:
        if self.best is None:
            return False
        exact = [self._is_exact(case.unit_scores) for case in self._finished]
        if exact[0] and sum(exact) >= MOST * len(exact):
            return True
        return self.steps.significant and not self._best_overstates

    def _is_exact(self, scores: Sequence[float]) -> bool:
        """Whether the score is the steps' own aggregate or sum, which needs no further proof."""
        value, factors = self.plan.score(scores[:-1]), (1, len(scores) - 1)
        return any(math.isclose(value * factor, scores[-1], rel_tol=PRINTED) for factor in factors)

    @property
    def _best_overstates(self) -> bool:
        """Whether its steps promise far more than it scored, so that no honest candidate could match them."""
        values, scores = self.plan.sign * self.steps.values, self.plan.sign * self.steps.scores
        others = Agreement(values[1:].tolist(), scores[1:].tolist())
        promised = np.median(others.scores + others.slope * (values[0] - others.values))
        return bool(values[0] > values[1:].max() and promised - scores[0] > 2 * np.ptp(scores))

    @cached_property
    def _refuted_stages(self) -> set[int]:
        found = ((stage, self._agreement(stage + 1)) for stage in range(self.plan.size - 1))
        return {stage for stage, each in found if each.distinct >= ENOUGH and each.tau < WEAK}

    @cached_property
    def _finished(self) -> list[Case]:
        """The best comes first. Parents are added, as seeds are among them."""
        recent = self.history.recent(WINDOW, known=True)
        cases = [self.best, *recent, *(self.history.get(case.parent_id) for case in recent)]
        return list({case.candidate_id: case for case in cases if case and case.score is not None}.values())

    def _agreement(self, seen: int) -> Agreement:
        values = [self.plan.score(case.unit_scores[:seen]) for case in self._finished]
        return Agreement(values, [case.score or 0.0 for case in self._finished])


def _gaps(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Between each two, with 0 for what is only rounding."""
    gaps = values[:, None] - values
    return np.where(np.abs(gaps) > ROUNDING * np.abs(values), gaps, 0)


def _distinct(gaps: NDArray[np.float64]) -> int:
    return int(np.sum(~np.tril(gaps == 0, -1).any(axis=1)))
