"""Which workers have the problem and are fit for work, as they come, go, fail and recover."""

import itertools
import threading
import time
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial

from distributed.comm.addressing import get_address_host
from distributed.comm.core import CommClosedError

from evoalloc_core.base.errors import BadInput, EvoAllocError, Interrupted
from evoalloc_core.base.threads import spawn
from evoalloc_core.evaluation.dask.health import Health, Notices, explain
from evoalloc_core.evaluation.dask.messages import StillOpen
from evoalloc_core.evaluation.dask.scheduler import (
    WAY_OUT,
    DaskTask,
    Lease,
    SchedulerClient,
    patience,
    unanswered,
)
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
_serials = itertools.count()


@dataclass(eq=False)
class DaskWorker:
    address: str
    slots: int
    freed: threading.Condition
    """For the evaluations that wait for this very worker."""
    lease: Lease | None = None
    """Set once it has the problem."""
    admitting: bool = False
    gone: bool = False
    health: Health = field(default_factory=Health)
    busy: int = 0
    waiting: int = 0
    reserved: bool = False
    evaluations: dict[int, float] = field(default_factory=dict)
    """Those that are open on it, each with when its last step ended, or 0 during one."""
    closed_some: bool = False
    """Whether it has yet to hear that an evaluation is over."""
    idle_tasks: list[DaskTask] = field(default_factory=list)

    @property
    def is_there(self) -> bool:
        """Dask tells of a lost lease at once, before our next poll."""
        return not self.gone and (self.lease is None or self.lease.future.status == "finished")

    def idle_task(self) -> DaskTask | None:
        """Take one of its tasks that is waiting for a further step, as far as we know."""
        with self.freed:
            self.idle_tasks[:] = [task for task in self.idle_tasks if not task.future.done()]
            return self.idle_tasks.pop() if self.idle_tasks else None

    def still_open(self) -> StillOpen:
        with self.freed:
            self.closed_some = False
            return StillOpen(next(_serials), frozenset(self.evaluations))


class Membership:
    """Connects in the background, so that trouble is met by an evaluation, in a run that can be resumed."""

    def __init__(self, settings: DaskSettings, setup: RunSetup, warn: Callable[[str], None]) -> None:
        self._settings, self._setup = settings, setup
        self._warn = cache(warn)  # each thing is said once
        self._notices = Notices(warn)
        self._archive = pack(setup.problem.folder)
        self._admissions = threading.Semaphore(ADMISSIONS)
        self._lock = threading.RLock()
        self.changed = threading.Condition(self._lock)
        self._workers: dict[str, DaskWorker] = {}
        self.usable: list[DaskWorker] = []
        """Those that have the problem, and are not paused."""
        self.slots = 0
        self.scheduler: SchedulerClient | None = None
        self._connect_by = time.monotonic() + patience(settings) + GREETING_SECONDS
        self._stalled_at: float | None = None
        """Since when evaluations have found no worker that is free of trouble."""
        self._failure: EvoAllocError | None = None
        self._closed = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def drop(self, worker: DaskWorker) -> None:
        """Forget a worker. If it is still in the cluster, it is admitted anew."""
        with self.changed:
            if worker.gone:
                return
            worker.gone = True
            del self._workers[worker.address]
            self._recount()
            worker.freed.notify_all()
        if worker.lease:
            worker.lease.release()

    def pause(self, worker: DaskWorker, error: Exception) -> None:
        """Give a worker that has failed no new evaluation for a while."""
        with self.changed:
            worker.health.fail(explain(error))
            self._recount()
            if isinstance(error, BadInput | ImportError) and not worker.lease:
                self._warn(f"A Dask worker is left out. {worker.health.trouble}")
            else:
                self._notices.paused(worker.address, worker.health.trouble)

    def clear(self, worker: DaskWorker, *, at_fault: bool = True) -> None:
        """A worker has given a result, or its trouble has proved to be a program's."""
        if worker.health.trouble:
            with self.changed:
                worker.health = worker.health.recovered() if at_fault else Health()
                self._recount()
                self._notices.recovered(worker.address, at_fault=at_fault)

    def check(self) -> None:
        """Raise whatever has ended all evaluation."""
        if self._closed.is_set():
            raise Interrupted
        if self.scheduler and not self.scheduler.is_up:
            self._failure = self.scheduler.lost()
        elif not (self.scheduler or self._failure) and time.monotonic() > self._connect_by:
            self._failure = unanswered(self._settings)
        if self._failure:
            raise self._failure

    def check_progress(self) -> None:
        """While a worker is wanted: raise if all have been absent or failing for `dask.wait`."""
        self.check()
        if not self.scheduler or any(not worker.health.trouble for worker in self.usable):
            return
        now, limit = time.monotonic(), self._settings.wait
        since = self._stalled_at = self._stalled_at or now
        # One that is being tried again may need longer than the limit to show that it has recovered.
        if now > since + limit and all(worker.health.failed_at > since + limit for worker in self.usable):
            self._failure = EvoAllocError(
                f"The Dask cluster at {self._settings.address} had no usable worker for {limit:g} s "
                f"(the setting dask.wait). {self._why_none()} {WAY_OUT}"
            )
            raise self._failure
        if now > since + QUIET_SECONDS and not self.usable:
            self._notices.waiting(limit, self._why_none())

    def close(self) -> None:
        with self.changed:
            if self._closed.is_set():
                return
            self._closed.set()
            self.changed.notify_all()
            leases = [worker.lease for worker in self._workers.values() if worker.lease and worker.is_there]
        if scheduler := self.scheduler:
            # Only for a while: a worker that does not hear us still cleans up when its lease goes.
            wait([spawn(partial(scheduler.dismiss, leases), threading.Event())], CLOSE_SECONDS)
            with suppress(OSError):
                scheduler.close()

    def _recount(self) -> None:
        with self.changed:
            before = self.slots
            self.usable = [w for w in self._workers.values() if w.lease and not w.health.is_paused]
            self.slots = sum(worker.slots for worker in self.usable)
            if any(not worker.health.trouble for worker in self.usable):
                self._stalled_at = None
            self.changed.notify(max(0, self.slots - before))

    def _why_none(self) -> str:
        if not self._workers:
            return "It has no workers. Start some."
        if not (able := [worker for worker in self._workers.values() if worker.slots]):
            asked = " ".join(f"{name}={amount:g}" for name, amount in self._settings.resources.items())
            return f"No worker has {asked}. Start some with --resources '{asked}', or change dask.resources."
        if (last := max(able, key=lambda worker: worker.health.failed_at)).health.trouble:
            return f"Worker {last.address}: {last.health.trouble}"
        return "Its workers are busy with other tasks, or are still receiving the problem. Raise dask.wait."

    def _watch(self) -> None:
        try:
            self.scheduler = scheduler = SchedulerClient(self._settings)
        except EvoAllocError as error:
            self._failure = error
            return
        try:
            while scheduler.is_up and not self._closed.is_set():
                with suppress(CommClosedError):  # one connection of several, which the next poll replaces
                    self._refresh(scheduler)
                self._closed.wait(POLL_SECONDS)
        except Exception:  # noqa: BLE001 - a broken connection fails in many ways
            self._failure = scheduler.lost()
        if not self._workers:  # `close` may have come before there was a scheduler
            scheduler.close()

    def _refresh(self, scheduler: SchedulerClient) -> None:
        present = scheduler.addresses()
        for worker in list(self._workers.values()):
            if worker.address not in present or not worker.is_there:
                self.drop(worker)
            elif worker.lease and worker.closed_some:
                worker.lease.send(worker.still_open())
        joined = scheduler.slots() if present - self._workers.keys() else {}
        with self.changed:
            for address in joined.keys() - self._workers.keys():
                self._workers[address] = DaskWorker(address, joined[address], threading.Condition(self._lock))
            self._recount()
            for worker in self._workers.values():
                if worker.slots and not (worker.lease or worker.admitting or worker.health.is_paused):
                    worker.admitting = True
                    threading.Thread(target=self._admit, args=(scheduler, worker), daemon=True).start()

    def _admit(self, scheduler: SchedulerClient, worker: DaskWorker) -> None:
        lease = None
        try:
            lease = scheduler.lease(worker.address)
            done = threading.Event()
            lease.future.add_done_callback(lambda _: done.set())
            while not done.wait(POLL_SECONDS):
                if self._closed.is_set() or worker.gone:
                    return
            if error := lease.future.exception():
                raise error
            with self._admissions:
                arguments = (lease.future.key, self._setup, self._archive, self._slots_beside(worker))
                missing = scheduler.call(worker.address, enter, *arguments)
            if missing:
                self._warn(f"Containment is incomplete on Dask workers. {' '.join(missing)}")
            with self.changed:
                if not worker.gone:
                    worker.lease, lease = lease, None
                    self.clear(worker)
                    self._recount()
        except Exception as error:  # noqa: BLE001 - whatever a worker raises concerns only that worker
            if scheduler.is_up and not worker.gone and not self._closed.is_set():
                self.pause(worker, error)
        finally:
            worker.admitting = False
            if lease:
                lease.release()

    def _slots_beside(self, worker: DaskWorker) -> int:
        """How many evaluations at once share the cores of its machine."""
        host, everyone = get_address_host(worker.address), list(self._workers.values())
        return sum(other.slots for other in everyone if get_address_host(other.address) == host)
