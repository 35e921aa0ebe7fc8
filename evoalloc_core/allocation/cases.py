"""Past cases: the protocol that they are read through, and the history that a search keeps of them."""

import heapq
import threading
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol, overload

from evoalloc_core.base.shelf import Shelf
from evoalloc_core.records.tables import Case

SIMILARITY_WINDOW = 500
"""How many of the latest known cases are searched for similar ones, so that the cost stays flat."""
CASES_IN_MEMORY = 2000
"""More than the windows of recent cases hold, with their parents."""
PROGRAM_FATES = ("evaluated_in_full", "stopped_early", "never_evaluated", "failed")
"""What can become of a program that passes the screen, as the view `savings` names it."""
ASKED = "asked"
"""The key, in a verdict's note, that shows that the model was asked for it."""

Group = (
    Literal["all", "proposed", "known", "denied", "reopening", "asked", "asked_unseen", "nearest"]
    | tuple[Literal["children", "failed_children", "fate", "superseded"], str | None]
)


class CaseSource(Protocol):
    """The cases of one run. Seeds and the user's added programs are no cases."""

    def recent(self, limit: int, *, known: bool = False) -> list[Case]:
        """The latest cases by generation and slot, oldest first; with `known`, only those with an outcome."""

    def find(self, candidate_ids: Sequence[str]) -> list[Case]:
        """The cases with these ids, oldest first. Unknown ids are passed over."""


def standing(cases: Sequence[Case]) -> list[Case]:
    """The cases that no later one among them reopens."""
    superseded = {case.reopens for case in cases}
    return [case for case in cases if case.candidate_id not in superseded]


def _is_proposed(case: Case) -> bool:
    return case.cause != "seed" and not case.added


def fate_of(case: Case) -> str:
    """How far a candidate was evaluated, whatever the allocator decided: one of `PROGRAM_FATES`."""
    if case.outcome == "invalid":
        return "failed"
    if case.score is not None:
        return "evaluated_in_full"
    return "stopped_early" if case.units else "never_evaluated"


def was_asked(case: Case) -> bool:
    return any(ASKED in step for step in case.notes.get("steps", ()))


class Cases(Sequence[Case]):
    """The cases with the first `size` of these ids, each fetched only when it is wanted."""

    def __init__(self, cases: Mapping[str, Case], ids: Sequence[str], size: int) -> None:
        self._cases, self._ids, self._places = cases, ids, range(size)

    @property
    def ids(self) -> Sequence[str]:
        return self._ids[: len(self)]

    def __len__(self) -> int:
        return len(self._places)

    @overload
    def __getitem__(self, index: int) -> Case: ...
    @overload
    def __getitem__(self, index: slice) -> list[Case]: ...
    def __getitem__(self, index: int | slice) -> Case | list[Case]:
        if isinstance(index, slice):
            return [self._cases[self._ids[place]] for place in self._places[index]]
        return self._cases[self._ids[self._places[index]]]


@dataclass(frozen=True)
class History:
    """Every case of a run, seeds too. `through` gives a view that hides later ones.

    Cases are in the order of commits. Each kind has an index, so that the latest few, or their count, cost
    the same in a run of any length.
    """

    _cases: MutableMapping[str, Case] = field(default_factory=lambda: Shelf(CASES_IN_MEMORY))
    _positions: dict[str, int] = field(default_factory=dict)
    _reached: list[int] = field(default_factory=list)
    """For each position, the highest generation up to it."""
    _groups: dict[Group, list[str]] = field(default_factory=dict)
    _lock: threading.RLock = field(default_factory=threading.RLock)
    _visible: float = float("inf")

    def __len__(self) -> int:
        return int(min(self._visible, len(self._reached)))

    def extend(self, cases: Iterable[Case]) -> None:
        for case in cases:
            self._add(case)

    def put(self, start: int, cases: Sequence[Case]) -> None:
        """Add cases after the first `start`, in place of any that a failed attempt added."""
        earlier = self.all()[start:]
        if earlier != list(cases):  # other generations may be reading, so equal ones stay put
            for case in reversed(earlier):
                self._remove(case)
            self.extend(cases)

    def through(self, generation: int, count: int | None = None) -> "History":
        """The first `count` cases or, without one, those that came before any of a later generation."""
        with self._lock:
            return replace(self, _visible=bisect_right(self._reached, generation) if count is None else count)

    def all(self) -> Cases:
        """Seeds too."""
        return self._group("all")

    def get(self, candidate_id: str | None) -> Case | None:
        with self._lock:
            if candidate_id in self._positions and self._positions[candidate_id] < self._visible:
                return self._cases[candidate_id]
        return None

    def children(self, candidate_id: str | None) -> list[Case]:
        return list(self.offspring(candidate_id))

    def offspring(self, candidate_id: str | None) -> Cases:
        """`children`, for a caller that wants only their number or the latest few."""
        return self._group(("children", candidate_id))

    def failed_children(self, candidate_id: str | None) -> Cases:
        """Those that are known not to have beaten it. A denied one is not known."""
        return self._group(("failed_children", candidate_id))

    def asked(self, *, unseen: bool = False) -> Cases:
        """The cases in which a model was asked for a verdict; with `unseen`, for the first."""
        return self._group("asked_unseen" if unseen else "asked")

    def nearest_to_feasible(self) -> Case | None:
        """Of the programs that have only broken constraints, the latest that did so by the least."""
        return next(reversed(self._group("nearest")), None)

    def fates(self) -> dict[str, int]:
        """How many proposed programs have each fate. A case that reopens another takes that one's place."""
        with self._lock:
            return {
                fate: len(self._group(("fate", fate))) - len(self._group(("superseded", fate)))
                for fate in PROGRAM_FATES
            }

    def lineage(self, candidate_id: str | None, limit: int) -> list[Case]:
        """A candidate and its ancestors, nearest first."""
        line: list[Case] = []
        while len(line) < limit and (case := self.get(candidate_id)):
            line.append(case)
            candidate_id = case.parent_id
        return line

    def denied(self) -> Cases:
        """The denials that stand: their outcome is unknown, and no later case reopens them."""
        superseded = {case.reopens for case in self._group("reopening")}
        return self.select([name for name in self._group("denied").ids if name not in superseded])

    def select(self, candidate_ids: Sequence[str]) -> Cases:
        """The cases that have these ids, in this order."""
        return Cases(self._cases, candidate_ids, len(candidate_ids))

    def episodes_of(self, candidate_id: str | None) -> list[Case]:
        """A case, the one that it reopens, and so on back."""
        case = self.get(candidate_id)
        found: list[Case] = []
        while case:
            found.append(case)
            case = self.get(case.reopens)
        return found

    def recent(self, limit: int, *, known: bool = False) -> list[Case]:
        return self._group("known" if known else "proposed")[-limit:] if limit else []

    def similar(self, keywords: Sequence[str], limit: int) -> list[Case]:
        """Known cases in the window that share a keyword, by Jaccard similarity and then recency."""
        wanted = set(keywords)

        def likeness(case: Case) -> float:
            return len(wanted.intersection(case.keywords)) / len(wanted.union(case.keywords))

        window = reversed(self.recent(SIMILARITY_WINDOW, known=True))
        return heapq.nlargest(limit, (c for c in window if not wanted.isdisjoint(c.keywords)), key=likeness)

    def find(self, candidate_ids: Sequence[str]) -> list[Case]:
        found = (self.get(candidate_id) for candidate_id in set(candidate_ids))
        return sorted((c for c in found if c and _is_proposed(c)), key=lambda c: (c.generation, c.slot))

    def _group(self, group: Group) -> Cases:
        with self._lock:
            ids = self._groups.get(group, [])
            return Cases(self._cases, ids, bisect_left(ids, self._visible, key=self._positions.__getitem__))

    def _add(self, case: Case) -> None:
        with self._lock:
            self._cases[case.candidate_id] = case
            self._positions[case.candidate_id] = len(self._reached)
            self._reached.append(max([case.generation, *self._reached[-1:]]))
            for group in self._groups_of(case):
                self._groups.setdefault(group, []).append(case.candidate_id)

    def _remove(self, latest: Case) -> None:
        with self._lock:
            for group in self._groups_of(latest):
                self._groups[group].pop()
            del self._positions[latest.candidate_id], self._reached[-1], self._cases[latest.candidate_id]

    def _groups_of(self, latest: Case) -> Iterator[Group]:
        yield "all"
        if _is_proposed(latest):
            yield from ("proposed", "known") if latest.outcome else ("proposed",)
        if latest.generation > 0 and not latest.added:
            yield "fate", fate_of(latest)
            if earlier := self.get(latest.reopens):
                yield "superseded", fate_of(earlier)
        if latest.denied:
            yield "denied"
        if latest.reopens:
            yield "reopening"
        if was_asked(latest):
            yield from ("asked", "asked_unseen") if ASKED in latest.notes["steps"][0] else ("asked",)
        if latest.parent_id:
            yield "children", latest.parent_id
            if latest.outcome in ("invalid", "no_gain"):
                yield "failed_children", latest.parent_id
        if latest.violation is not None:
            nearest = self.nearest_to_feasible()
            if nearest is None or latest.violation <= (nearest.violation or 0):
                yield "nearest"
