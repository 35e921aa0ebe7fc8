"""One generation's estimate, fitted to the cases before it."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Any

import numpy as np

from evoalloc_core.allocation.allocator import Brief, Situation
from evoalloc_core.allocation.cases import standing
from evoalloc_core.allocation.racing import logistic
from evoalloc_core.allocation.racing.curves import CurveRace
from evoalloc_core.allocation.racing.edits import Edits, effect_key, effect_of
from evoalloc_core.allocation.racing.features import BELIEFS, LINEAGE, WORD, Features
from evoalloc_core.allocation.racing.fronts import FrontRace, can_race
from evoalloc_core.allocation.racing.means import MeanRace
from evoalloc_core.allocation.racing.quantiles import QuantileRace
from evoalloc_core.allocation.racing.race import Families, Prospect, Race, weight_of
from evoalloc_core.allocation.racing.stages import stage_lead
from evoalloc_core.evaluation.sandbox.aggregates import QUANTILES
from evoalloc_core.evaluation.trial import Evidence
from evoalloc_core.records.tables import Case

WINDOW = 300
"""The estimate is fitted to this many cases: the search moves on, and the cost stays flat."""
FAMILIES = 40
CURVES = 120
"""A race on curves learns from this many, finished or not."""
BOLD_WORK = 2
"""Where proposals are free, curves are judged boldly until this much work has brought no new best.
By then the fast starters have been found, and what is left to gain comes late in a curve."""
MAX_FEATURES = 48
EVERY = "any candidate"
FEATURE_SPREAD, WORD_SPREAD = 0.5, 0.3
PATIENCE = 2
"""The odds of a new best halve once this many are overdue."""


@dataclass(frozen=True)
class Estimate:
    chance: float
    """That the candidate beats the best."""
    share: float
    """Of a full evaluation, spent so far."""
    note: Mapping[str, Any]
    """Kept with the case, for later estimates to learn from."""
    prospect: Prospect | None = None
    """From a race on instances or steps."""


class Estimator:
    def __init__(self, situation: Situation) -> None:
        self._situation, plan = situation, situation.plan
        self.recent = standing(situation.history.recent(WINDOW))
        # Where most candidates are discarded unseen, the few outcomes must be kept for longer.
        older = [] if plan.divisible else situation.history.recent(WINDOW // 2, known=True)
        cases = {case.candidate_id: case for case in (*older, *self.recent)}.values()
        self.estimated = sorted(
            (c for c in cases if c.chance is not None), key=lambda c: (c.generation, c.slot)
        )
        self._features = Features(situation, self.recent)
        self.races = plan.divisible and not plan.has_stages
        """Whether some of a candidate's instances or steps tell how it will end."""
        if situation.front:
            self.races = can_race(plan, situation.front.members[0].unit_objectives)

        # A candidate that was discarded unseen says nothing of how the search is going.
        seen = situation.budget.spent.usable if plan.divisible else situation.memory.outcomes
        self.rate = (situation.memory.new_bests + 1) / (max(seen, situation.memory.new_bests) + 5)
        """The share of the run's candidates that were new bests."""
        tried = [case for case in reversed(self.recent) if case.work]
        dry = next((n for n, case in enumerate(tried) if case.outcome == "new_best"), len(tried))
        self._dry_spell = -math.log1p(dry * self.rate / PATIENCE)

    def estimate(self, brief: Brief, evidence: Evidence) -> Estimate:
        situation, plan, features = self._situation, self._situation.plan, self._features.of(brief)
        outlook = logistic.logit(self.rate) + self._dry_spell
        note: dict[str, Any] = {}
        if evidence.empty or brief.reopens:
            note = {"outlook": round(outlook, 3), "traits": features}
        odds, share = outlook + self._lift((EVERY, *features)), plan.work(evidence.units)
        if evidence.empty or situation.best is None:
            return Estimate(logistic.sigmoid(odds), 0, note)
        if not self.races:
            telling = situation.may_deny(evidence) and not situation.front
            lead = stage_lead(plan, situation.best, self.recent, evidence) if telling else 0
            return Estimate(logistic.sigmoid(odds + lead), share, note)
        parent = situation.history.get(brief.parent_id)
        parent = parent if parent and parent.score is not None else situation.best
        prospect = self.race.prospect(evidence, parent)
        # The race has allowed for the parent, and its results take over from the other features.
        # Features do not move the chance of a tie: the edits that often tie would be lifted by their own
        # earlier chances, which are their labels.
        if chance := prospect.chance:
            others = [feature for feature in features if feature not in LINEAGE]
            lift = 0 if prospect.gain is None else (1 - share) * self._lift(others)
            chance = logistic.sigmoid(logistic.logit(chance) + self._dry_spell + lift)
        effects = enumerate((prospect.effect, *prospect.further))
        note |= {effect_key(objective): effect.rounded() for objective, effect in effects if effect}
        return Estimate(chance, share, note, prospect)

    def usual_chance(self, cases: Sequence[Case]) -> float:
        """That one more candidate like these would be a new best, before anything is seen of it."""
        outlook = logistic.logit(self.rate) + self._dry_spell
        lifts = [self._lift((EVERY, *features_of(case))) for case in cases] or [0.0]
        return sum(logistic.sigmoid(outlook + lift) for lift in lifts) / len(lifts)

    @cached_property
    def race(self) -> Race:
        situation, history, plan = self._situation, self._situation.history, self._situation.plan
        best = situation.best
        assert best is not None
        if plan.steps == "curve":
            begun = [case for case in self.recent if case.unit_scores and case.outcome != "invalid"]
            bold = situation.risk_is_unlimited and _work_since_new_best(begun) < BOLD_WORK
            families = self._with_parents(begun[-CURVES:])
            return CurveRace(plan, best, families, situation.proof.steps, bold=bold)
        steps = situation.proof.steps if plan.steps else None
        if plan.aggregate in QUANTILES:
            return QuantileRace(plan, best, steps, situation.seed + situation.generation)
        scored = [case for case in history.recent(2 * FAMILIES, known=True) if case.score is not None]
        families = self._with_parents(scored[-FAMILIES:])
        if situation.front:
            return FrontRace(situation.front, families, self.estimated, situation.seed, situation.generation)
        edits = Edits(list(filter(None, map(effect_of, self.estimated))), plan.size)
        return MeanRace(plan, best, families, edits, steps, situation.seed, situation.generation)

    @cached_property
    def effects(self) -> dict[str, float]:
        """What each feature adds to the log odds of a new best."""
        beliefs = BELIEFS | dict(self._situation.memory.beliefs)
        if not self._situation.plan.divisible:
            # New bests are too rare to tell good edits from bad, but gains over the parent are not.
            # Lineage is left out of that, as it would reward weak parents.
            known = [case for case in self.estimated if case.cause]
            gains = [float(case.outcome in ("beat_parent", "new_best")) for case in known]
            usual = logistic.logit((sum(gains) + 1) / (len(gains) + 2))
            by_edit = _fit_features(known, gains, [usual] * len(known), {})
            beliefs |= {
                t: beliefs.get(t, 0) + lift for t, lift in by_edit.items() if t not in (*BELIEFS, EVERY)
            }
        # The label of a candidate that was never evaluated is only the estimate's own output.
        cases = [case for case in self.estimated if case.outcome or len(case.path) > 1]
        outlooks = [case.notes["steps"][0]["outlook"] for case in cases]
        return _fit_features(cases, [label(case) for case in cases], outlooks, beliefs)

    def _with_parents(self, cases: Sequence[Case]) -> Families:
        parents = (self._situation.history.get(case.parent_id) for case in cases)
        return [(c, p if p and p.score is not None else None) for c, p in zip(cases, parents, strict=True)]

    def _lift(self, features: Sequence[str]) -> float:
        return sum(self.effects.get(feature, 0) for feature in features)


def features_of(case: Case) -> list[str]:
    return list(case.notes["steps"][0]["traits"]) if case.chance is not None else []


def label(case: Case) -> float:
    """An estimate, 1 or 0 where it is known, of whether a case was a new best.

    A candidate that lost its race counts as its last chance. If it was explored, the error of that chance is
    added, weighted by 1 / the probability of exploring it. The weight is at most 1 / the chance, or one
    likely winner that lost would count for many losers, and later labels would only repeat the low chances.
    """
    chance, won = case.chance or 0.0, float(case.outcome == "new_best")
    if case.cause == "explore" and len(case.path) > 1:
        return chance + (won - chance) * min(weight_of(case), 1 / (chance or 1e-9))
    return won if case.outcome else chance


def _work_since_new_best(cases: Sequence[Case]) -> float:
    return sum(case.work for case in takewhile(lambda case: case.outcome != "new_best", reversed(cases)))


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
    moved = logistic.fit(matrix, np.array(offsets) + matrix @ believed, np.array(labels), spreads)
    return {**beliefs, **dict(zip(names, (believed + moved).tolist(), strict=True))}
