"""The order in which a generation takes its results under `lag: auto`, which the journal records."""

import time
from collections.abc import Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import count
from typing import Any

from evoalloc_core.allocation.episode import Episode
from evoalloc_core.allocation.outcome import case_of
from evoalloc_core.base.journal import Journal

BRIEFLY, AT_MOST = 0.05, 3.0
"""Seconds for which a result waits for its siblings, to share their commit: if it is a gain, and if not."""


def arrivals(
    journal: Journal, episodes: Mapping[str, Future[Episode]], *others: Future[Any]
) -> Iterator[list[str]]:
    """Groups of ids whose episodes are over while the generation's other episodes, or `others`, go on.

    A resume gets the same groups. The episodes that end last, raise, or are cut by a limit are in none.
    """
    left = dict(episodes)
    for key in (f"arrival/{number}" for number in count()):
        if (saved := journal.get(key)) is None:
            if not (group := _next_group(left, *others)):
                return
            journal.put(key, saved := {"ids": group})
        wait([left.pop(name) for name in saved["ids"]])
        yield saved["ids"]


def _next_group(episodes: Mapping[str, Future[Episode]], *others: Future[Any]) -> list[str]:
    due = None
    while pending := [future for future in (*episodes.values(), *others) if not future.done()]:
        over = {name: future.result() for name, future in episodes.items() if _is_over(future)}
        now = time.monotonic()
        if over:
            gained = any(map(is_gain, over.values()))
            due = min(due or now + AT_MOST, now + (BRIEFLY if gained else AT_MOST))
            if due <= now:
                return list(over)
        wait(pending, due and due - now, FIRST_COMPLETED)
    return []


def is_gain(episode: Episode) -> bool:
    return case_of(episode).outcome in ("new_best", "beat_parent")


def _is_over(episode: Future[Episode]) -> bool:
    return episode.done() and not episode.exception() and not episode.result().trial.cut
