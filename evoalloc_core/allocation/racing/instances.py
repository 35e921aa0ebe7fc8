"""A race on instances: from a candidate's results so far, the chance that its mean beats the best's.

Its differences from its parent are Gaussian, with the covariance of `ordering` and a size of their own. The
size is uncertain, and is integrated over. A large edit also undoes some of its parent's luck.
"""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evoalloc_core.allocation.racing.edits import Edits, Effect
from evoalloc_core.allocation.racing.ordering import Floats, covariance_of, most_telling_first
from evoalloc_core.allocation.racing.race import Families, Prospect
from evoalloc_core.base.direction import ROUNDING
from evoalloc_core.base.randomness import derive
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.trial import Evidence
from evoalloc_core.records.tables import Case

POOL = 400
"""A race runs over at most this many units, drawn at random: ordering them costs the cube of that."""
JITTER = 0.15
"""Each generation favours other instances by about this much, so that no order's blind spot lasts."""
TAILS = 0.5
"""Differences have heavy tails, so each tells only this much of what a Gaussian one would of their size."""
WIN_IF_CHANGED, WIN_IF_CHANGED_FROM_BEHIND = 0.4, 0.04
"""That a candidate which has only tied its parent wins, if it differs elsewhere."""
RIVAL_DOUBT = 2
"""A rival's lead is itself partly luck, so the chance of overtaking it is taken at this multiple."""
MAX_FLOOR = 0.1
LEAST_ROOM = 0.1
"""An instance's room is from the best's score to the highest seen on any, plus this share of the mean."""
RECENT = 8
"""A parent's luck is how it differs from the mean of this many programs."""


@dataclass(frozen=True)
class _Sample:
    """What the units of some evidence say of the sum over the pool."""

    picks: NDArray[np.intp]
    """Their places in the evidence, leaving out any that are not in the pool."""
    places: NDArray[np.intp]
    """Their places in the pool."""
    whitening: Floats
    """Turns differences into independent residuals of equal variance."""
    weights: Floats
    """What each residual adds to the expected sum."""
    spread: float
    """The standard deviation of the sum that is left."""


@dataclass(frozen=True)
class Posterior:
    """Of a candidate's lead over another program: a Gaussian for each size that its edit may have."""

    effect: Effect
    weights: Floats
    sizes: Floats
    means: Floats
    spreads: Floats

    def draw(self, shares: Floats, errors: Floats) -> Floats:
        """A lead for each pair of a number from 0 to 1, which picks the size, and a standard error."""
        picks = np.searchsorted(self.weights.cumsum()[:-1], shares)
        return np.asarray(self.means[picks] + self.spreads[picks] * errors)


class InstanceRace:
    """One generation's races. All scores inside it are scaled, and higher is better."""

    def __init__(
        self,
        plan: Plan,
        best: Case,
        families: Families,
        edits: Edits,
        seed: int,
        generation: int,
        *,
        doubt: float = 0.0,
        bounded: bool = True,
    ) -> None:
        """`doubt` is how far behind in the mean a winner may be. Unless `bounded`, results that have all been
        between 0 and 1 need not stay there."""
        self._plan, self._edits, self._samples = plan, edits, dict[tuple[int, ...], _Sample]()
        self._pool = np.array(sorted(random.Random(seed).sample(range(plan.size), min(POOL, plan.size))))
        self._magnitude = max(map(abs, best.unit_scores)) or 1.0
        self._best, self._doubt = self._scaled(best.unit_scores), doubt / self._magnitude
        self._known = {case.candidate_id: self._scaled(case.unit_scores) for case, _ in families}
        scores = np.array(list(({best.candidate_id: self._best} | self._known).values()))
        pairs = (
            _differences(self._known[case.candidate_id], self._scaled(parent.unit_scores))[self._pool]
            for case, parent in families
            if parent
        )
        differences = np.array([pair for pair in pairs if pair.any()]).reshape(-1, len(self._pool))
        places = self._pool % plan.instances / plan.instances
        self._covariance, self._sizes = covariance_of(scores[:, self._pool], differences, places)

        values = np.unique(scores * plan.sign) * self._magnitude
        bounded = bounded and not doubt and values[0] >= 0 and values[-1] <= 1
        self._widest_gain = 1 / self._magnitude if bounded else math.inf
        self._pass_fail = bounded and values.tolist() == [0, 1] and len(set(best.unit_scores)) == 2
        self._top = float(scores.max()) if self._pass_fail else math.inf
        self._open = self._best < self._top
        room = _differences(np.full(plan.size, scores.max()), self._best)[self._pool]
        graded = bounded and not self._pass_fail and room.any()
        room = (room / room.mean() + LEAST_ROOM) / (1 + LEAST_ROOM) if graded else np.ones_like(room)
        self._leaps = self._sizes * room**2
        """The relative size of an outlier on each instance: larger where the best leaves room to gain."""
        rng = derive(seed, generation, 0, "race")
        favour = np.array([rng.lognormvariate(0, JITTER) for _ in self._pool])
        # An edit that does nothing is found out only where a gain is possible.
        favour *= np.where(self._open[self._pool], 1, (1 - edits.neutral) ** 4)
        # The fewer the instances, the likelier it is that a leap on one with much room decides the race.
        favour *= room ** (1 / math.sqrt(plan.size))
        if plan.seconds:
            favour /= np.array(plan.seconds)[self._pool % plan.instances]
        self.order: list[int] = self._pool[most_telling_first(self._covariance, favour)].tolist()

    def prospect(self, evidence: Evidence, parent: Case) -> Prospect:
        """Its chance is that of beating both the best and the leading rival: 0 only if that is impossible."""
        units, sample = list(evidence.units), self._sample(evidence.units)
        own, theirs = self._scaled(evidence.scores), self._scaled(parent.unit_scores)
        luck = self._luck(parent)
        behind = float(_differences(self._best, theirs).mean())
        alone = self._overtakes(units, _differences(own, theirs[units]), behind, luck, sample)

        chance = alone.chance
        leader = max(map(self._scaled, evidence.rivals), key=np.sum, default=self._best[units])
        if _differences(leader, self._best[units]).sum() > 0:
            against = self._overtakes(units, _differences(own, leader), 0, np.zeros_like(luck), sample)
            chance = min(chance, RIVAL_DOUBT * against.chance)

        if self._pass_fail and set(evidence.scores) <= {0, 1}:
            at_most = own.sum() + self._top * (self._plan.size - len(units))
            if at_most <= self._best.sum():
                return replace(alone, chance=0.0)
        return replace(alone, chance=max(chance, 1e-9))

    def forecast(self, units: tuple[int, ...], scores: Sequence[float], parent: Case) -> Posterior:
        """The lead in the mean over its parent, in the evaluator's own unit."""
        differences = _differences(self._scaled(scores), self._scaled(parent.unit_scores)[list(units)])
        effect, sample = self._effect(list(units), differences), self._sample(units)
        if differences[sample.picks].any():
            total = self._sum(effect, differences, self._luck(parent), sample)
            unit = min(self._magnitude, 1e100) / len(self._pool)
            return replace(total, means=total.means * unit, spreads=total.spreads * unit)
        changes, reach = self._edits.after_ties(effect.tried)
        sizes = np.array([0, min(self._edits.usual_size or self._magnitude, 1e100)])
        spreads = sizes * math.sqrt(reach) / self._plan.size
        return Posterior(effect, np.array([1 - changes, changes]), sizes, np.zeros(2), spreads)

    def _luck(self, parent: Case) -> Floats:
        theirs = self._scaled(parent.unit_scores)
        others = [scores for name, scores in self._known.items() if name != parent.candidate_id][-RECENT:]
        return np.asarray(theirs - (np.mean(others, axis=0) if others else theirs.mean()))

    def _effect(self, units: list[int], differences: Floats) -> Effect:
        tried = int(self._open[units].sum()) / max(1, int(self._open.sum()))
        return Effect(tried, int(np.count_nonzero(differences[self._open[units]])))

    def _overtakes(
        self, units: list[int], differences: Floats, behind: float, luck: Floats, sample: _Sample
    ) -> Prospect:
        """The chance that these differences from another program come to a mean above `behind`."""
        effect = self._effect(units, differences)
        if not differences[sample.picks].any():
            wins = WIN_IF_CHANGED_FROM_BEHIND if behind > 0 else WIN_IF_CHANGED
            changes, reach = self._edits.after_ties(effect.tried)
            return Prospect(wins * changes, effect, reach=reach)

        total = self._sum(effect, differences, luck, sample)
        weights, shortfalls = total.weights, behind * len(self._pool) - total.means
        deviations = shortfalls / total.spreads
        chances = np.array([math.erfc(z / math.sqrt(2)) / 2 for z in deviations])
        gains = total.spreads * np.exp(-(deviations**2) / 2) / math.sqrt(2 * math.pi)
        gain = float(weights @ (gains - shortfalls * chances) / max(weights @ chances, 1e-300))
        # The floor under the Gaussian: that a single instance makes up for everything.
        needed = shortfalls[:, None] / np.outer(total.sizes, np.delete(self._leaps, sample.places))
        jumps = self._edits.chance_of_outlier(needed).sum(axis=1) * total.effect.changed / len(sample.picks)
        floor = np.minimum(jumps, MAX_FLOOR) * (shortfalls < self._widest_gain)
        chance = float(weights @ np.maximum(chances, floor))
        return Prospect(chance, total.effect, gain=gain / len(self._pool) * self._magnitude)

    def _sum(self, effect: Effect, differences: Floats, luck: Floats, sample: _Sample) -> Posterior:
        """The scaled differences' sum over the pool, given some that are not all 0."""
        differences, luck = differences[sample.picks], luck[self._pool]
        changed = np.count_nonzero(differences)
        # A row for each size that the edit may have, around the one that it has shown.
        count = 1 + TAILS * (changed - 1)
        residuals = sample.whitening @ differences
        logs = np.linspace(-2, 4, 16) / max(1, math.sqrt(count) / 2)
        sizes = np.sqrt(np.mean(residuals**2)) * np.exp(logs)
        undone = sizes**2 / (sizes**2 + np.mean(luck**2))
        expected = self._edits.level * np.outer(sizes, self._sizes) - np.outer(undone, luck)
        surprises = residuals - expected[:, sample.places] @ sample.whitening.T
        sums = expected.sum(axis=1) + surprises @ sample.weights

        log_sizes = np.log(sizes) + math.log(self._magnitude)
        fit = -count * (np.mean(surprises**2, axis=1) / sizes**2 / 2 + logs)
        weights = np.exp(fit - fit.max()) * self._edits.density(log_sizes)
        weights /= weights.sum()
        spreads = np.hypot(sizes * sample.spread, self._doubt * len(self._pool))
        effect = replace(
            effect.with_outliers(residuals[differences != 0]),
            changed=int(changed),
            log_size=float(weights @ log_sizes),
            level=float(weights @ (sums / sizes) / self._sizes.sum()),
        )
        return Posterior(effect, weights, sizes, sums, spreads)

    def _sample(self, units: tuple[int, ...]) -> _Sample:
        if units not in self._samples:
            picks = np.flatnonzero(np.isin(units, self._pool))
            places = np.searchsorted(self._pool, np.array(units)[picks])
            rows, pool = self._covariance[places], len(self._pool)
            whitening = np.linalg.inv(np.linalg.cholesky(rows[:, places])).astype(float)
            weights = whitening @ rows.sum(axis=1)
            variance = self._covariance.sum() - weights @ weights + pool * (1 - pool / self._plan.size)
            self._samples[units] = _Sample(picks, places, whitening, weights, math.sqrt(max(variance, 1e-9)))
        return self._samples[units]

    def _scaled(self, scores: ArrayLike) -> Floats:
        """Near 1 for the best program, and never so large that a square overflows."""
        limit = min(self._magnitude, 1e290) * 1e18
        return np.asarray(np.clip(scores, -limit, limit) / self._magnitude * self._plan.sign)


def _differences(scores: Floats, others: Floats) -> Floats:
    """With 0 for what is only rounding, or too small to square."""
    differences = scores - others
    return np.where(np.abs(differences) > ROUNDING * np.abs(others) + 1e-100, differences, 0)
