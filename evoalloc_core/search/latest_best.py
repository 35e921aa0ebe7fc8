"""Under `lag: auto`, a race goes on against each new best as soon as that is committed."""

import copy
import threading
from dataclasses import replace
from functools import cached_property

from evoalloc_core.allocation.allocator import Allocator
from evoalloc_core.allocation.episode import Episode, resume
from evoalloc_core.base.journal import Journal
from evoalloc_core.records.tables import Case
from evoalloc_core.search.search import Search


class LatestBest:
    """For one generation. The journal has the best of each decision, so a resume takes the same ones."""

    def __init__(self, search: Search, journal: Journal) -> None:
        self._search, self._journal = search, journal
        self._allocators: dict[tuple[int, str], Allocator] = {}
        """By the identity of the one that it is a copy of, and its best. Fitting an estimate is costly."""
        self._lock = threading.Lock()

    def __call__(self, episode: Episode) -> Episode:
        """An episode that waits for a decision, ready to take it."""
        if not _can_change_best(episode):
            return episode
        key = f"best/{episode.brief.candidate_id}/{sum(len(side.verdicts) for side in episode.sides)}"
        if (saved := self._journal.get(key)) is None:
            self._journal.put(key, saved := {"id": self._search.latest.best_id})
        best, allocator = self._search.history.get(saved["id"]), episode.sides[0].allocator
        if best is None or best == allocator.situation.best:
            return episode
        with self._lock:
            if (id(allocator), best.candidate_id) not in self._allocators:
                self._allocators[id(allocator), best.candidate_id] = _against(allocator, best)
        moved = replace(episode, situation=replace(episode.situation, best=best))
        return resume(moved, self._allocators[id(allocator), best.candidate_id])


def _can_change_best(episode: Episode) -> bool:
    """Timed scores, and a function's shares, are measured from the best that the evaluation began with."""
    situation = episode.situation
    fixed = situation.plan.timing or situation.plan.by_function or situation.front
    return episode.sides[0].allocator.races_siblings and not (fixed or situation.settings.hide_explored)


def _against(allocator: Allocator, best: Case) -> Allocator:
    """A copy that keeps what a model has answered, and nothing that it has derived from the old best."""
    moved = copy.copy(allocator)
    for name in vars(allocator).copy():
        if isinstance(getattr(type(allocator), name, None), cached_property):
            vars(moved).pop(name, None)
    moved.situation = replace(allocator.situation, best=best)
    return moved
