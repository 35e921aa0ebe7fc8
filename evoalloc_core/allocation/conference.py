"""Settling a generation's doubtful decisions together, so that one request to a model covers them all.

The conference is held once every episode either waits for it or can no longer come to. Each episode depends
on no timing, so neither does the list of those that wait, and a resume finds the same reply.
"""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager

from evoalloc_core.allocation.allocator import Allocator, Conferring, Doubt
from evoalloc_core.allocation.episode import Confer, Episode, Side, resume
from evoalloc_core.base.threads import gather


class Conference:
    """Shared by the threads that drive a generation's episodes. One thread may also drive them in order, and
    then call `answer` for each."""

    def __init__(self, episodes: Sequence[Episode]) -> None:
        self._doubts = {episode.brief.candidate_id: Future[Doubt | None]() for episode in episodes}
        self._allocator = next((side.allocator for episode in episodes for side in episode.sides), None)
        """As the episodes began: by the conference, their own allocators may know of different bests."""
        self._decided = Future[Allocator]()
        self._lock = threading.Lock()

    @contextmanager
    def attend(self, episode: Episode) -> Iterator[None]:
        """An exception that leaves the list unknown is raised again in every episode that waits."""
        try:
            yield
        except BaseException as error:
            if not (doubt := self._doubts[episode.brief.candidate_id]).done():
                doubt.set_exception(error)
            raise

    def show(self, episode: Episode) -> None:
        """Note whether the episode now waits, or never will."""
        if (doubt := self._doubts[episode.brief.candidate_id]).done():
            return
        if isinstance(request := episode.request, Confer):
            doubt.set_result(Doubt(episode.brief, request.side.evidence, request.verdict))
        elif request is None or not any(map(_may_doubt, episode.sides)):
            doubt.set_result(None)

    def answer(self, episode: Episode) -> Episode:
        """The episode, ready to be driven on. If it waits, so does this, until the conference is held."""
        if not isinstance(episode.request, Confer):
            return episode
        assert isinstance(self._allocator, Conferring)
        with self._lock:
            if not self._decided.done():
                try:
                    doubts = list(filter(None, gather(list(self._doubts.values()))))
                    self._decided.set_result(self._allocator.confer(doubts))
                except BaseException as error:  # noqa: BLE001 - raised below, in each episode that waits
                    self._decided.set_exception(error)
        return resume(episode, self._decided.result())


def _may_doubt(side: Side) -> bool:
    if not isinstance(side.allocator, Conferring):
        return False
    if side.must_decide:
        return side.allocator.may_doubt(side.evidence.units)
    last = side.verdicts[-1]
    return last.action == "PARTIAL_EVAL" and side.allocator.may_doubt((*side.evidence.units, *last.units))
