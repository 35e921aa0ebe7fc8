"""Sharing a runner's workers among open evaluations.

An evaluation keeps its worker from one step to the next while the decision between them is quick. If it has
to wait, as for a model, it is paused: the worker goes to another evaluation, and its own process stays open.
"""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from evoalloc_core.base.threads import Slots
from evoalloc_core.evaluation.runner import Call, Deliver, OpenEvaluation, Runner
from evoalloc_core.evaluation.spreading import Spreader

PATIENCE = 0.2
"""Seconds for which a worker waits for an evaluation's next step."""
OPEN_PER_WORKER = 2
"""Open processes hold memory. Beyond this many, the one that has been paused longest is closed."""


@dataclass(eq=False)
class Claim:
    """One evaluation's claim on the workers."""

    code: str
    evaluation: OpenEvaluation
    rank: int
    seconds: float = 0.0
    """What its steps have taken."""


class Workers:
    """With `exclusive`, a worker has one open process, as a GPU may have no room for a second."""

    def __init__(self, runner: Runner, *, exclusive: bool = False) -> None:
        self.runner, self._exclusive = runner, exclusive
        self._slots = Slots(lambda: self.runner.capacity)
        self._spreader = Spreader(self._take_idle, self._slots, runner)
        self._lock = threading.Lock()
        self._between_steps: dict[Claim, threading.Timer] = {}
        """These still have their workers, until their timers pause them."""
        self._paused: list[Claim] = []

    @contextmanager
    def open(self, code: str, rank: int) -> Iterator[Claim]:
        """An evaluation to take steps in. The lowest `rank` gets a worker first."""
        claim = Claim(code, self.runner.open(code), rank)
        try:
            yield claim
        finally:
            has_worker = self._still_has_worker(claim)
            self._unpause(claim)
            claim.evaluation.close()
            if has_worker:
                self._slots.release()

    def step(
        self, claim: Claim, calls: Sequence[Call], deliver: Deliver, check: Callable[[], None], spread: bool
    ) -> None:
        """As `OpenEvaluation.step`, once it has a worker and `check` has not raised.

        With `spread`, idle workers may take over some of the calls: see `Spreader.step`.
        """
        if not self._still_has_worker(claim):
            self._slots.acquire(claim.rank - 0.5 * (claim in self._paused))  # before those not yet begun
            self._unpause(claim)
            self._make_room()
        began = time.monotonic()
        try:
            check()
            if spread and self.runner.capacity > 1:
                self._spreader.step(claim.code, claim.evaluation, calls, deliver)
            else:
                claim.evaluation.step(calls, deliver)
        finally:
            claim.seconds += time.monotonic() - began
            # Where a pause ends the process, it is worth waiting as long as starting over could take.
            timer = threading.Timer(max(PATIENCE, claim.seconds * self._exclusive), self._pause, [claim])
            self._between_steps[claim], timer.daemon = timer, True
            timer.start()

    def _still_has_worker(self, claim: Claim) -> bool:
        """If so, it can no longer be paused."""
        with self._lock:
            if timer := self._between_steps.pop(claim, None):
                timer.cancel()
        return timer is not None

    def _pause(self, claim: Claim) -> None:
        with self._lock:
            if self._between_steps.get(claim) is threading.current_thread():
                del self._between_steps[claim]
                self._paused.append(claim)
                self._slots.release()

    def _unpause(self, claim: Claim) -> None:
        with self._lock:
            if claim in self._paused:
                self._paused.remove(claim)

    def _take_idle(self) -> bool:
        """Take a worker that no evaluation wants, if there is also room for one more process."""
        return self._room() > 0 and self._slots.take_if_idle()

    def _make_room(self) -> None:
        with self._lock:
            while self._paused and self._room() < 0:
                self._paused.pop(0).evaluation.close()

    def _room(self) -> int:
        most = self.runner.capacity * (1 if self._exclusive else OPEN_PER_WORKER)
        return most - self._slots.taken - len(self._paused)
