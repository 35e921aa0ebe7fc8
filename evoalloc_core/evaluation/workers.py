"""Sharing a runner's workers among open evaluations.

An evaluation keeps its worker from one step to the next while the decision between them is quick. If it has
to wait, as for a model, it is paused: the worker goes to another evaluation, and its own process stays open.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from evoalloc_core.base.threads import Slots, gather
from evoalloc_core.evaluation.runner import Call, Deliver, OpenEvaluation, Runner
from evoalloc_core.evaluation.spreading import Spreader

PATIENCE = 0.2
"""Seconds for which a worker waits for an evaluation's next step."""
MOST_PAUSED = 8
"""How many paused processes may hold memory; with more workers than that, one for each."""


@dataclass(eq=False)
class Claim:
    """One evaluation's claim on the workers."""

    code: str
    evaluation: OpenEvaluation
    rank: int
    staged: bool
    """Whether its process holds what would have to be done again: stages, steps or a gate."""
    has_worker: bool = False
    has_run: bool = False
    timer: threading.Timer | None = None
    """Between steps: what will pause it."""
    lock: threading.Lock = field(default_factory=threading.Lock)


class Workers:
    def __init__(
        self, runner: Runner, spare_memory: Callable[[], bool] = lambda: True, *, eager: bool = False
    ) -> None:
        """`spare_memory` says whether one more paused process can be afforded. `eager`: see `Spreader`."""
        self.runner, self._spare_memory = runner, spare_memory
        self.slots = Slots(lambda: self.runner.capacity)
        self._spreader = Spreader(self.slots, runner, eager=eager)
        self._lock = threading.Lock()
        self._paused: set[Claim] = set()

    @contextmanager
    def open(self, code: str, rank: int, *, staged: bool) -> Iterator[Claim]:
        """An evaluation to take steps in. The lowest `rank` gets a worker first."""
        claim = Claim(code, self.runner.open(code), rank, staged)
        try:
            yield claim
        finally:
            _stop_timer(claim)
            claim.evaluation.close()
            self._paused.discard(claim)
            if claim.has_worker:
                self._spreader.release()

    def step(
        self, claim: Claim, calls: Sequence[Call], deliver: Deliver, check: Callable[[], None], spread: bool
    ) -> None:
        """As `OpenEvaluation.step`, once it has a worker and `check` has not raised.

        With `spread`, idle workers may take over some of the calls: see `Spreader.step`.
        """
        _stop_timer(claim)
        if not claim.has_worker:
            self.slots.acquire(claim.rank - 0.5 * (claim in self._paused))  # before those not yet begun
            self._paused.discard(claim)
            claim.has_worker = True
        helpers = []
        try:
            check()
            if spread and self.runner.capacity > 1:
                helpers = self._spreader.step(claim.code, claim.evaluation, calls, deliver, claim.has_run)
            else:
                claim.evaluation.step(calls, deliver)
        finally:
            with claim.lock:
                self._start_timer(claim)
        claim.has_run = True
        gather(helpers)

    def pause(self, claim: Claim) -> None:
        """Between steps, to wait for another: give its worker up at once, if its process can stay open."""
        with claim.lock:
            if claim.timer and claim.has_worker and self._keep_open(claim):
                claim.timer.cancel()
                claim.timer = None
                self._release(claim)
            elif claim.has_worker and claim.staged:
                claim.staged = False  # the other may need this very worker
                self._start_timer(claim)

    def most_open(self, shares: int) -> int:
        """How many evaluations each of `shares` groups can have open, all waiting, and lose no process."""
        return max(self.runner.capacity, MOST_PAUSED // shares if self._spare_memory() else 1)

    def _start_timer(self, claim: Claim) -> None:
        claim.timer = threading.Timer(PATIENCE, self._lose_patience, [claim])
        claim.timer.daemon = True
        claim.timer.start()

    def _lose_patience(self, claim: Claim) -> None:
        """Pause it. With no room for that, end its process once another wants the worker, unless stages
        would be lost."""
        with claim.lock:
            if claim.timer is not threading.current_thread():
                return
            if not self._keep_open(claim):
                if claim.staged:
                    return
                if not self.slots.waiting:
                    self._start_timer(claim)
                    return
                claim.evaluation.close()
            self._release(claim)

    def _keep_open(self, claim: Claim) -> bool:
        with self._lock:
            if len(self._paused) < max(MOST_PAUSED, self.runner.capacity) and self._spare_memory():
                self._paused.add(claim)
            return claim in self._paused

    def _release(self, claim: Claim) -> None:
        claim.has_worker = False
        self._spreader.release()


def _stop_timer(claim: Claim) -> None:
    """Once this returns, the claim is either paused already or will not be."""
    with claim.lock:
        if claim.timer:
            claim.timer.cancel()
        claim.timer = None
