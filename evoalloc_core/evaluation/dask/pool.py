"""Which workers have the problem, and which of them has room, as they come and go."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

from distributed import Future
from distributed.comm.addressing import get_address_host

from evoalloc_core.base.errors import EvoAllocError, Interrupted
from evoalloc_core.base.threads import spawn
from evoalloc_core.evaluation.dask.scheduler import WAY_OUT, SchedulerClient, patience, unanswered
from evoalloc_core.evaluation.dask.worker import RunSetup, enter, pack
from evoalloc_core.settings.evaluation import DaskSettings

POLL_SECONDS = 0.5
QUIET_SECONDS = 5.0
"""A wait for workers is announced once it has lasted this long."""
GREETING_SECONDS = 5.0
"""Dask's own timeout ends once a port accepts, so it would wait for a silent one for ever."""
CLOSE_SECONDS = 10.0
ADMISSIONS = 8
"""Workers to which the problem travels at once."""


@dataclass(eq=False)
class DaskWorker:
    address: str
    slots: int
    lease: Future[Any] | None = None
    """A task on the worker, which keeps our problem for as long as we hold it."""
    ready: bool = False
    obstacle: str = ""
    """Why it cannot be used."""
    busy: int = 0
    reserved: bool = False
    evaluations: set[object] = field(default_factory=set)
    """Those that are open on it."""


class DaskPool:
    """Connects in the background, so that trouble is met by an evaluation, in a run that can be resumed."""

    def __init__(self, settings: DaskSettings, setup: RunSetup, warn: Callable[[str], None]) -> None:
        self._settings, self._setup = settings, setup
        self._warn = cache(warn)  # each thing is said once
        self._archive = pack(setup.problem.folder)
        self._admissions = threading.Semaphore(ADMISSIONS)
        self._changed = threading.Condition()
        self._workers: dict[str, DaskWorker] = {}
        self._scheduler: SchedulerClient | None = None
        self._connect_by = time.monotonic() + patience(settings) + GREETING_SECONDS
        self._failure: EvoAllocError | None = None
        self._closed = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    @property
    def slots(self) -> int:
        return sum(worker.slots for worker in self._usable())

    @contextmanager
    def thread_for(
        self, evaluation: object, *, alone: bool, pinned: bool
    ) -> Iterator[tuple[SchedulerClient, DaskWorker]]:
        """A thread where the evaluation is open, or else on the worker with the fewest open ones.

        If `pinned`, it waits for its own worker. If `alone`, nothing else of ours runs there meanwhile.
        """
        with self._changed:
            worker = self._find(evaluation, alone, pinned)
            worker.evaluations.add(evaluation)
            worker.busy += 1
            worker.reserved = alone
        try:
            with self._changed:
                while alone and worker.busy > 1:
                    self._changed.wait()
            assert self._scheduler
            yield self._scheduler, worker
        finally:
            with self._changed:
                worker.busy -= 1
                worker.reserved &= not alone
                self._changed.notify_all()

    def has(self, worker: DaskWorker) -> bool:
        """Whether the worker is still there. Dask tells of a lost lease at once, before our next poll."""
        return self._workers.get(worker.address) is worker and not (worker.ready and _lapsed(worker))

    def drop(self, worker: DaskWorker) -> None:
        """Forget a worker. If it is still in the cluster, it is admitted anew."""
        with self._changed:
            if self._workers.get(worker.address) is worker:
                del self._workers[worker.address]
                if worker.lease is not None:
                    worker.lease.release()

    def check(self) -> None:
        """Raise whatever has ended all evaluation."""
        if self._closed.is_set():
            raise Interrupted
        if self._scheduler and not self._scheduler.is_up:
            self._failure = self._scheduler.lost()
        elif not (self._scheduler or self._failure) and time.monotonic() > self._connect_by:
            self._failure = unanswered(self._settings)
        if self._failure:
            raise self._failure

    def close(self) -> None:
        with self._changed:
            if self._closed.is_set():
                return
            self._closed.set()
            self._changed.notify_all()
        if scheduler := self._scheduler:
            # Only for a while: a worker that does not hear us still cleans up when its lease goes.
            leases = {worker.address: worker.lease for worker in self._usable() if worker.lease is not None}
            wait([spawn(partial(scheduler.dismiss, leases), threading.Event())], CLOSE_SECONDS)
            with suppress(OSError):
                scheduler.close()

    def _usable(self) -> list[DaskWorker]:
        with self._changed:
            return [worker for worker in self._workers.values() if worker.ready and self.has(worker)]

    def _find(self, evaluation: object, alone: bool, pinned: bool) -> DaskWorker:
        since, limit = time.monotonic(), self._settings.wait
        while True:
            self.check()
            usable = self._usable()
            own = [w for w in usable if evaluation in w.evaluations and (pinned or w.busy < w.slots)]
            if free := [w for w in own or usable if not w.reserved and (alone or w.busy < w.slots)]:
                return min(free, key=lambda worker: len(worker.evaluations) / worker.slots)
            if usable or not self._scheduler:
                since = time.monotonic()
            elif time.monotonic() - since > limit:
                self._failure = EvoAllocError(
                    f"The Dask cluster at {self._settings.address} had no usable worker for {limit:g} s "
                    f"(the setting dask.wait). {self._why_none()} {WAY_OUT}"
                )
                continue
            elif time.monotonic() - since > QUIET_SECONDS:
                self._warn(f"Waiting up to {limit:g} s for a usable Dask worker. {self._why_none()}")
            self._changed.wait(POLL_SECONDS)

    def _why_none(self) -> str:
        if not self._workers:
            return "It has no workers. Start some."
        if not (able := [worker for worker in self._workers.values() if worker.slots]):
            asked = " ".join(f"{name}={amount:g}" for name, amount in self._settings.resources.items())
            return f"No worker has {asked}. Start some with --resources '{asked}', or change dask.resources."
        if barred := next((worker for worker in able if worker.obstacle), None):
            return f"Worker {barred.address}: {barred.obstacle}"
        return "Its workers are busy with other tasks, or are still receiving the problem. Raise dask.wait."

    def _watch(self) -> None:
        try:
            self._scheduler = scheduler = SchedulerClient(self._settings)
        except EvoAllocError as error:
            self._failure = error
            return
        try:
            while not self._closed.is_set():
                self._refresh(scheduler)
                self._closed.wait(POLL_SECONDS)
        except Exception:  # noqa: BLE001 - a broken connection fails in many ways
            self._failure = scheduler.lost()
        if not self._workers:  # `close` may have come before there was a scheduler
            scheduler.close()

    def _refresh(self, scheduler: SchedulerClient) -> None:
        present = scheduler.addresses()
        for worker in list(self._workers.values()):
            if worker.address not in present or not self.has(worker):
                self.drop(worker)
        if present - self._workers.keys():
            everyone = scheduler.slots()
            for address, slots in everyone.items():
                host = get_address_host(address)
                shared = sum(count for other, count in everyone.items() if get_address_host(other) == host)
                with self._changed:
                    if address not in self._workers:
                        self._workers[address] = worker = DaskWorker(address, slots)
                        if slots:
                            threading.Thread(
                                target=partial(self._admit, scheduler, worker, shared), daemon=True
                            ).start()

    def _admit(self, scheduler: SchedulerClient, worker: DaskWorker, shared: int) -> None:
        """`shared` is how many evaluations at once share the cores of its machine."""
        try:
            worker.lease = lease = scheduler.lease(worker.address)
            while not lease.done():
                if self._closed.wait(0.02) or not self.has(worker):
                    return
            if error := lease.exception():
                raise error
            with self._admissions:
                arguments = (lease.key, self._setup, self._archive, shared)
                missing = scheduler.call(worker.address, enter, *arguments)
        except Exception as error:  # noqa: BLE001 - whatever a worker raises bars only that worker
            self._bar(scheduler, worker, error)
            return
        if missing:
            self._warn(f"Containment is incomplete on Dask workers. {' '.join(missing)}")
        with self._changed:
            worker.ready = True
            self._changed.notify_all()

    def _bar(self, scheduler: SchedulerClient, worker: DaskWorker, error: Exception) -> None:
        if isinstance(error, ImportError):
            worker.obstacle = f"It cannot import EvoAlloc ({error}). Install it there, with Dask."
        else:
            worker.obstacle = str(error) if isinstance(error, EvoAllocError) else f"It failed with {error!r}."
        if scheduler.is_up and self.has(worker) and not self._closed.is_set():
            self._warn(f"A Dask worker is left out. {worker.obstacle}")


def _lapsed(worker: DaskWorker) -> bool:
    return worker.lease is None or worker.lease.status != "finished"
