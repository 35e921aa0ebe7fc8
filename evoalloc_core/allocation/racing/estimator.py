"""One generation's estimate, fitted to the cases before it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from evoalloc_core.allocation.allocator import Brief, Situation
from evoalloc_core.allocation.racing import logistic
from evoalloc_core.allocation.racing.features import BELIEFS, WORD, Features
from evoalloc_core.allocation.racing.race import InstanceRace, Race, StageRace
from evoalloc_core.evaluation.trial import Evidence
from evoalloc_core.records.tables import Case

WINDOW = 300
"""The estimate is fitted to this many cases: the search moves on, and the cost stays flat."""
FAMILIES = 20
MAX_FEATURES = 48
MAX_WEIGHT = 10
"""An explored case is weighted by 1 / its probability, up to this, so that one cannot outweigh the rest."""
EVERY = "any candidate"
FEATURE_SPREAD, WORD_SPREAD = 0.5, 0.3
USUAL_GAIN_ODDS = -1.2
CALIBRATION_SPREADS = (0.3, 0.15)


@dataclass(frozen=True)
class Estimate:
    chance: float
    """That the candidate beats the best."""
    share: float
    """Of a full evaluation, spent so far."""
    note: Mapping[str, Any]
    """Kept with the case, for later estimates to learn from."""


class Estimator:
    def __init__(self, situation: Situation) -> None:
        self._situation = situation
        self.recent = situation.history.recent(WINDOW)
        # Where most candidates are discarded unseen, the few outcomes must be kept for longer.
        older = [] if situation.plan.divisible else situation.history.recent(WINDOW // 2, known=True)
        cases = {case.candidate_id: case for case in (*older, *self.recent)}.values()
        self.estimated = sorted(
            (c for c in cases if c.chance is not None), key=lambda c: (c.generation, c.slot)
        )
        self._features = Features(situation, self.recent)

    def prior(self, features: Sequence[str]) -> float:
        """The log odds that a candidate with these features, unseen, beats the best."""
        return self._features.base_odds + sum(self.effects.get(feature, 0) for feature in (EVERY, *features))

    def estimate(self, brief: Brief, evidence: Evidence) -> Estimate:
        situation, features = self._situation, self._features.of(brief)
        prior = self.prior(features)
        if evidence.empty or situation.best is None:
            return Estimate(
                logistic.sigmoid(prior),
                0,
                {"outlook": round(self._features.base_odds, 3), "traits": features},
            )
        parent, share = situation.history.get(brief.parent_id), situation.plan.work(evidence.units)
        lead = self.race.lead(evidence, parent if parent and parent.score is not None else situation.best)
        odds = prior + lead if situation.plan.staged else _odds(lead, prior, share, len(evidence.units))
        shift, stretch = self._calibration
        return Estimate(logistic.sigmoid(odds + shift + stretch * odds), share, {"odds": round(odds, 3)})

    @cached_property
    def race(self) -> Race:
        situation, history = self._situation, self._situation.history
        assert situation.best is not None
        if situation.plan.staged:
            return StageRace(situation.plan, situation.best, self.recent)
        scored = [case for case in history.recent(2 * FAMILIES, known=True) if case.score is not None]
        parents = (history.get(case.parent_id) for case in scored)
        families = [
            (c, p if p and p.score is not None else None) for c, p in zip(scored, parents, strict=True)
        ]
        turn = situation.generation if situation.settings.racing else None
        return InstanceRace(situation.plan, situation.best, families[-FAMILIES:], situation.seed, turn)

    @cached_property
    def effects(self) -> dict[str, float]:
        """What each feature adds to the log odds of a new best."""
        beliefs = BELIEFS | dict(self._situation.memory.beliefs)
        if not self._situation.plan.divisible:
            # New bests are too rare to tell good edits from bad, but gains over the parent are not.
            # Lineage is left out of that, as it would reward weak parents.
            known = [case for case in self.estimated if case.cause]
            gains = [float(case.outcome in ("beat_parent", "new_best")) for case in known]
            by_edit = _fit_features(known, gains, [USUAL_GAIN_ODDS] * len(known), {})
            beliefs |= {
                t: beliefs.get(t, 0) + lift for t, lift in by_edit.items() if t not in (*BELIEFS, EVERY)
            }
        # The label of a candidate that was never evaluated is only the estimate's own output.
        cases = [case for case in self.estimated if case.outcome or len(case.path) > 1]
        outlooks = [case.notes["steps"][0]["outlook"] for case in cases]
        return _fit_features(cases, [label(case) for case in cases], outlooks, beliefs)

    @cached_property
    def calibrated(self) -> bool:
        """False once exploration has found far more new bests than the estimate allowed for."""
        explored = [case for case in self.estimated if case.cause == "explore"]
        expected = sum(case.chance or 0 for case in explored)
        found = sum(case.outcome == "new_best" for case in explored)
        if found < 2:
            return True
        from scipy.special import pdtr  # Poisson's distribution function; slow to import, and seldom needed

        return bool(pdtr(found - 1, expected) < 0.98)

    @cached_property
    def _calibration(self) -> tuple[float, float]:
        """How this run's outcomes shift and stretch the log odds that races have given."""
        rows = [
            (step["odds"], truth, 1 / len(steps))
            for case in self.estimated
            for steps, truth in [(case.notes["steps"][1:], label(case))]
            for step in steps
            if "odds" in step
        ]
        if not rows:
            return 0, 0
        odds, labels, weights = np.array(rows).T
        features = np.stack([np.ones(len(odds)), odds], axis=1)
        shift, stretch = logistic.fit(features, odds, labels, weights, np.array(CALIBRATION_SPREADS)).tolist()
        return shift, max(stretch, -0.7)


def features_of(case: Case) -> list[str]:
    return list(case.notes["steps"][0]["traits"]) if case.chance is not None else []


def label(case: Case) -> float:
    """An estimate, 1 or 0 where it is known, of whether a case was a new best.

    A candidate that lost its race counts as its last chance. If it was explored, the error of that chance is
    added, weighted by 1 / the probability of exploring it.
    """
    chance, won = case.chance or 0.0, float(case.outcome == "new_best")
    if case.cause == "explore" and len(case.path) > 1:
        return chance + (won - chance) * min(MAX_WEIGHT, 1 / case.probability)
    return won if case.outcome else chance


def _fit_features(
    cases: Sequence[Case], labels: Sequence[float], offsets: Sequence[float], beliefs: Mapping[str, float]
) -> dict[str, float]:
    """The beliefs, with those about the commonest features moved by the cases."""
    if not cases:
        return dict(beliefs)
    seen = [(EVERY, *features_of(case)) for case in cases]
    names = [
        name
        for name, _ in Counter(feature for features in seen for feature in features).most_common(MAX_FEATURES)
    ]
    column = {name: number for number, name in enumerate(names)}
    matrix = np.zeros((len(cases), len(names)))
    places = [(row, column[name]) for row, features in enumerate(seen) for name in features if name in column]
    matrix[tuple(zip(*places, strict=True))] = 1
    believed = np.array([beliefs.get(name, 0.0) for name in names])
    spreads = np.array([WORD_SPREAD if name.startswith(WORD) else FEATURE_SPREAD for name in names])
    moved = logistic.fit(
        matrix, np.array(offsets) + matrix @ believed, np.array(labels), np.ones(len(cases)), spreads
    )
    return {**beliefs, **dict(zip(names, (believed + moved).tolist(), strict=True))}


def _odds(lead: float, prior: float, share: float, count: int) -> float:
    """The log odds of a win. Early on, the prior counts and a lead counts less; a single result least."""
    left, single = 1 - share, count == 1
    return lead * (2.3 - 1.2 * left - 0.9 * single) + left * (0.6 * max(prior, -3.5) - 0.2) - 0.4 * single
