"""Past cases: the protocol that they are read through, and its in-memory implementation."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, takewhile
from typing import Protocol

from evoalloc_core.records.tables import Case

SIMILARITY_WINDOW = 500
"""How many of the latest known cases are searched for similar ones, so that the cost stays flat."""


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


@dataclass(frozen=True)
class History:
    """Every case of a run in memory, seeds too. `through` gives a view that hides later generations."""

    _cases: list[Case] = field(default_factory=list)
    _by_id: dict[str, Case] = field(default_factory=dict)
    _children: dict[str | None, list[Case]] = field(default_factory=dict)
    _last: float = float("inf")

    def extend(self, cases: Iterable[Case]) -> None:
        for case in cases:
            self._cases.append(case)
            self._by_id[case.candidate_id] = case
            self._children.setdefault(case.parent_id, []).append(case)

    def put_generation(self, generation: int, cases: Sequence[Case]) -> None:
        """Add the latest generation's cases, in place of any that a failed attempt added."""
        earlier = list(takewhile(lambda case: case.generation == generation, reversed(self._cases)))
        if earlier[::-1] != list(cases):  # other generations may be reading, so equal ones stay put
            for case in earlier:
                del self._cases[-1], self._by_id[case.candidate_id], self._children[case.parent_id][-1]
            self.extend(cases)

    def all(self) -> list[Case]:
        """Oldest first, seeds too."""
        return [case for case in self._cases if case.generation <= self._last]

    def through(self, generation: int) -> "History":
        return replace(self, _last=generation)

    def get(self, candidate_id: str | None) -> Case | None:
        case = None if candidate_id is None else self._by_id.get(candidate_id)
        return case if case and case.generation <= self._last else None

    def children(self, candidate_id: str | None) -> list[Case]:
        found = self._children.get(candidate_id, []) if candidate_id else []
        return [case for case in found if case.generation <= self._last]

    def lineage(self, candidate_id: str | None, limit: int) -> list[Case]:
        """A candidate and its ancestors, nearest first."""
        line: list[Case] = []
        while len(line) < limit and (case := self.get(candidate_id)):
            line.append(case)
            candidate_id = case.parent_id
        return line

    def denied(self) -> list[Case]:
        """The denials that stand, oldest first: their outcome is unknown, and no later case reopens them."""
        return [case for case in standing(self.all()) if case.denied]

    def episodes_of(self, candidate_id: str | None) -> list[Case]:
        """A case, the one that it reopens, and so on back."""
        case = self.get(candidate_id)
        found: list[Case] = []
        while case:
            found.append(case)
            case = self.get(case.reopens)
        return found

    def recent(self, limit: int, *, known: bool = False) -> list[Case]:
        return list(islice(self._newest(known), limit))[::-1]

    def similar(self, keywords: Sequence[str], limit: int) -> list[Case]:
        """Known cases in the window that share a keyword, by Jaccard similarity and then recency."""
        wanted = set(keywords)

        def likeness(case: Case) -> float:
            return len(wanted.intersection(case.keywords)) / len(wanted.union(case.keywords))

        window = islice(self._newest(known=True), SIMILARITY_WINDOW)
        return heapq.nlargest(limit, (c for c in window if not wanted.isdisjoint(c.keywords)), key=likeness)

    def find(self, candidate_ids: Sequence[str]) -> list[Case]:
        found = (self.get(candidate_id) for candidate_id in set(candidate_ids))
        return sorted((c for c in found if c and _is_proposed(c)), key=lambda c: (c.generation, c.slot))

    def _newest(self, known: bool) -> Iterator[Case]:
        for case in reversed(self._cases):
            if case.generation <= self._last and _is_proposed(case) and (case.outcome or not known):
                yield case
