"""The fully evaluated programs that can become parents, island by island."""

import math
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from evoalloc_core.allocation.cases import History
from evoalloc_core.allocation.front import Front
from evoalloc_core.allocation.racing.logistic import sigmoid
from evoalloc_core.base.direction import scaled_difference
from evoalloc_core.records.tables import Case
from evoalloc_core.settings.search import SearchSettings

SELECTION_PRESSURE = 10
NICHE_SHARE = 0.3
"""With diversity, this share of the parents is the best of a niche, whatever its score."""
TOP = 3

Islands = tuple[tuple[str, ...], ...]
"""The ids of each island's members, best first."""


@dataclass(frozen=True)
class Archive:
    """The rules of an archive. Its members are in the checkpoint."""

    settings: SearchSettings
    sign: int
    history: History
    codes: Mapping[str, str]

    def members(self, island: Sequence[str]) -> list[Case]:
        return [case for case in map(self.history.get, island) if case]

    def admit(self, islands: Islands, arrivals: Mapping[str, int | None], *, migrate: bool) -> Islands:
        """The islands after programs arrive at them; one for no island in particular arrives at all."""
        count, before = self.settings.islands, islands or ((),)
        after = []
        for number in range(count):
            # If a resume has changed the number of islands, they are merged or copied.
            residents = [member for old in before[number % len(before) :: count] for member in old]
            new = [member for member, home in arrivals.items() if home is None or home % count == number]
            after.append(self._survivors([*residents, *new]))
        if migrate:
            after = [self._survivors([*own, *after[number - 1][:1]]) for number, own in enumerate(after)]
        return tuple(after)

    def parent(self, members: Sequence[Case], rng: random.Random) -> Case:
        """Weighted by score, and by how little each was tried."""
        if self.settings.diversity and rng.random() < NICHE_SHARE:
            return rng.choice(elites(members, self._describe))
        merits = [scaled_difference(self._merit(case), 0) for case in members]
        middle = median(merits)
        spread = median(abs(value - middle) for value in merits) or (max(merits) - min(merits)) or 1.0
        weights = [
            sigmoid(SELECTION_PRESSURE * (value - middle) / spread)
            / (1 + len(self.history.offspring(case.candidate_id)))
            for case, value in zip(members, merits, strict=True)
        ]
        return rng.choices(members, weights)[0]

    def parent_on(self, front: Front, rng: random.Random) -> Case:
        """A member of the front, weighted by the room around it, and by how little it was tried."""
        tried = (len(self.history.offspring(member.candidate_id)) for member in front.members)
        weights = [room / (1 + count) for room, count in zip(front.crowding(), tried, strict=True)]
        return rng.choices(front.members, weights)[0]

    def nearest_to_feasible(self) -> Case | None:
        return self.history.nearest_to_feasible()

    def inspirations(
        self, members: Sequence[Case], parent: Case, count: int, rng: random.Random
    ) -> list[Case]:
        """By turns one of the best, and any."""
        others = [case for case in members if case.candidate_id != parent.candidate_id]
        return [
            others.pop(rng.randrange(len(others) if turn % 2 else min(TOP, len(others))))
            for turn in range(min(count, len(others)))
        ]

    def _survivors(self, ids: Sequence[str]) -> tuple[str, ...]:
        """Of programs that behave alike, the first and the latest stay: neutral edits cannot crowd."""
        twins: dict[object, list[Case]] = {}
        for case in sorted(self.members(list(dict.fromkeys(ids))), key=lambda c: (c.generation, c.slot)):
            twins.setdefault((case.unit_scores, repr(self._describe(case))), [])[1:] = [case]
        ranked = sorted((case for group in twins.values() for case in group), key=self._merit, reverse=True)
        room = math.ceil(self.settings.archive_size / self.settings.islands)
        by_claim = dict.fromkeys(case.candidate_id for case in (*elites(ranked, self._describe), *ranked))
        kept = set(list(by_claim)[:room])
        return tuple(case.candidate_id for case in ranked if case.candidate_id in kept)

    def _describe(self, case: Case) -> list[object]:
        own = {LENGTH: len(self.codes[case.candidate_id])} if LENGTH in self.settings.diversity else {}
        return [case.metrics.get(name, own.get(name)) for name in self.settings.diversity]

    def _merit(self, case: Case) -> float:
        """A score for which higher is better. A failure is never ranked."""
        if case.score is None:
            raise ValueError(f"{case.candidate_id} has no score")
        return self.sign * case.score


BINS = 4
LENGTH = "length"

Describe = Callable[[Case], Sequence[object]]
"""A program's value for each named metric."""


def elites(ranked: Sequence[Case], describe: Describe) -> list[Case]:
    """The best of each niche, given the programs best first. Numbers are binned over their present range."""
    axes = [_binned(values) for values in zip(*map(describe, ranked), strict=True)]
    niches: dict[tuple[object, ...], Case] = {}
    for position, case in enumerate(ranked):
        niches.setdefault(tuple(axis[position] for axis in axes), case)
    return list(niches.values())


def _binned(values: Sequence[object]) -> list[object]:
    numbers = [value for value in values if isinstance(value, int | float) and math.isfinite(value)]
    low, high = min(numbers, default=0), max(numbers, default=0)

    def place(value: object) -> object:
        if not isinstance(value, int | float) or not math.isfinite(value):
            return repr(value)
        span = scaled_difference(high, low)
        return min(BINS - 1, int(scaled_difference(value, low) / span * BINS)) if span else 0

    return [place(value) for value in values]
