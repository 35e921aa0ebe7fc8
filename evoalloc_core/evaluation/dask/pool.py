"""Which worker takes a step: the one on which its evaluation is open, or else the least loaded."""

import itertools
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from distributed.comm.addressing import get_address_host

from evoalloc_core.evaluation.dask.membership import POLL_SECONDS, DaskWorker, Membership
from evoalloc_core.evaluation.workers import PATIENCE

_numbers = itertools.count()


@dataclass(eq=False)
class Placement:
    """Where an evaluation is open, if anywhere, and its number there."""

    worker: DaskWorker | None = None
    number: int = -1
    patience: float = math.inf
    """Seconds for which it waits for that worker while another is idle."""
    ran_short: DaskWorker | None = None
    """If a call is tried again after a shortage: where it last failed."""


class DaskPool:
    def __init__(self, members: Membership) -> None:
        self._members = members
        self._awaited: set[DaskWorker] = set()

    @property
    def capacity(self) -> int:
        """The usable threads. A step that waits for its own worker uses none, and makes room for another."""
        with self._members.changed:
            held_up = sum(max(0, worker.busy + worker.waiting - worker.slots) for worker in self._awaited)
            return self._members.slots + min(held_up, self._members.slots)

    @contextmanager
    def thread_for(self, placement: Placement, *, alone: bool = False) -> Iterator[DaskWorker]:
        """Wait for a thread, and place the evaluation there. If `alone`, no other step runs beside it."""
        changed = self._members.changed
        with changed:
            worker = self._await_own(placement) or self._await_any(alone, placement.ran_short)
            if worker is not placement.worker:
                self.vacate(placement)
                placement.worker, placement.number = worker, next(_numbers)
            number = placement.number
            worker.evaluations[number] = 0.0
            worker.busy += 1
            worker.reserved = alone
        try:
            with changed:
                worker.freed.wait_for(lambda: not alone or worker.busy == 1)
            yield worker
        finally:
            with changed:
                worker.busy -= 1
                worker.reserved &= not alone
                if number in worker.evaluations:
                    worker.evaluations[number] = time.monotonic()
                worker.freed.notify_all()
                changed.notify(worker.slots if alone else 1)

    def vacate(self, placement: Placement) -> None:
        """The worker ends the evaluation's process before its next step, or after our next poll."""
        with self._members.changed:
            if worker := placement.worker:
                del worker.evaluations[placement.number]
                worker.closed_some = True
            placement.worker = None

    def _await_own(self, placement: Placement) -> DaskWorker | None:
        """Its own worker, even if that is paused: the process may be sound. Out of patience, an idle one."""
        if not (own := placement.worker):
            return None
        give_up = time.monotonic() + placement.patience
        own.waiting += 1
        self._awaited.add(own)
        try:
            while own.is_there:
                self._members.check()
                if own.busy < own.slots and not own.reserved:
                    return own
                if time.monotonic() > give_up and (other := self._least_loaded()) and _has_spare(other):
                    return other
                own.freed.wait(POLL_SECONDS)
            return None
        finally:
            own.waiting -= 1
            if not own.waiting:
                self._awaited.discard(own)

    def _await_any(self, alone: bool, ran_short: DaskWorker | None) -> DaskWorker:
        while True:
            self._members.check_progress()
            if worker := self._least_loaded(busy_too=alone, unlike=ran_short):
                return worker
            self._members.changed.wait(POLL_SECONDS)

    def _least_loaded(self, *, busy_too: bool = False, unlike: DaskWorker | None = None) -> DaskWorker | None:
        usable = _least_like(unlike, self._members.usable) if unlike else self._members.usable
        free = (w for w in usable if (busy_too or w.busy + w.waiting < w.slots) and not w.reserved)
        return min((worker for worker in free if worker.is_there), key=_load, default=None)


def _least_like(failed: DaskWorker, workers: list[DaskWorker]) -> list[DaskWorker]:
    """Those least likely to share its trouble, for which a program would get the blame."""
    host = get_address_host(failed.address)
    likeness = {
        w: (w is failed, bool(w.health.trouble), get_address_host(w.address) == host) for w in workers
    }
    least = min(likeness.values(), default=None)
    return [worker for worker in workers if likeness[worker] == least]


def _load(worker: DaskWorker) -> tuple[bool, float, float]:
    """Of equals, the one that failed last comes last."""
    return not _has_spare(worker), len(worker.evaluations) / worker.slots, worker.health.failed_at


def _has_spare(worker: DaskWorker) -> bool:
    """Whether it has a thread beyond those of evaluations whose next step may come at any moment."""
    recently = time.monotonic() - PATIENCE
    return worker.busy + sum(ended > recently for ended in worker.evaluations.values()) < worker.slots
