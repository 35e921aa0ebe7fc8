"""Which workers have the problem, and which of them has room, as they come and go."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from distributed import Future

from evoalloc_core.base.errors import EvoAllocError, Interrupted
from evoalloc_core.evaluation.dask import worker
from evoalloc_core.evaluation.dask.scheduler import WAY_OUT, SchedulerClient, patience, unanswered
from evoalloc_core.settings.dask import DaskSettings

POLL_SECONDS = 0.5
QUIET_SECONDS = 5.0
"""A wait for workers is announced once it has lasted this long."""
GREETING_SECONDS = 5.0
"""Dask's own timeout ends once a port accepts, and it would wait for the greeting for ever."""
CLOSE_SECONDS = 10.0
ADMISSIONS = 8
"""Workers to which the problem travels at once."""


@dataclass(eq=False)
class DaskWorker:
    address: str
    slots: int
    lease: Future[Any] | None = None
    ready: bool = False
    obstacle: str = ""
    """Why it cannot be used."""
    busy: int = 0
    reserved: bool = False


class DaskPool:
    """Connects in the background, so that trouble is met by an evaluation, in a run that can be resumed."""

    def __init__(self, settings: DaskSettings, terms: worker.RunSetup, warn: Callable[[str], None]) -> None:
        self._settings, self._terms = settings, terms
        self._warn = cache(warn)  # each thing is said once
        self._archive = worker.pack(terms.problem.folder)
        self._admissions = threading.Semaphore(ADMISSIONS)
        self._changed = threading.Condition()
        self._members: dict[str, DaskWorker] = {}
        self._link: SchedulerClient | None = None
        self._link_due = time.monotonic() + patience(settings) + GREETING_SECONDS
        self._failure: EvoAllocError | None = None
        self._closed = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    @property
    def slots(self) -> int:
        return sum(member.slots for member in self._usable())

    @contextmanager
    def seat(self, *, alone: bool = False) -> Iterator[tuple[SchedulerClient, DaskWorker]]:
        """Room for one evaluation, on the least busy worker. If `alone`, nothing else of ours runs there."""
        with self._changed:
            member = self._find(alone)
            member.busy += 1
            member.reserved = alone
        try:
            with self._changed:
                while alone and member.busy > 1:
                    self._changed.wait()
            assert self._link
            yield self._link, member
        finally:
            with self._changed:
                member.busy -= 1
                member.reserved &= not alone
                self._changed.notify_all()

    def has(self, member: DaskWorker) -> bool:
        """Whether the worker is still there. Dask tells of a lost lease at once, before our next poll."""
        return self._members.get(member.address) is member and not (member.ready and _lapsed(member))

    def drop(self, member: DaskWorker) -> None:
        """Forget a worker. If it is still in the cluster, it is admitted anew."""
        with self._changed:
            if self._members.get(member.address) is member:
                del self._members[member.address]
                if member.lease is not None:
                    member.lease.release()

    def check(self) -> None:
        """Raise whatever has ended all evaluation."""
        if self._closed.is_set():
            raise Interrupted
        if self._link and not self._link.is_up:
            self._failure = self._link.lost()
        elif not (self._link or self._failure) and time.monotonic() > self._link_due:
            self._failure = unanswered(self._settings)
        if self._failure:
            raise self._failure

    def close(self) -> None:
        with self._changed:
            if self._closed.is_set():
                return
            self._closed.set()
            self._changed.notify_all()
        if link := self._link:
            # Only for a while: a worker that does not hear us still cleans up when its lease goes.
            leases = {member.address: member.lease for member in self._usable() if member.lease is not None}
            farewell = threading.Thread(target=self._dismiss, args=(link, leases), daemon=True)
            farewell.start()
            farewell.join(CLOSE_SECONDS)
            with suppress(OSError):
                link.close()

    def _dismiss(self, link: SchedulerClient, leases: dict[str, Future[Any]]) -> None:
        with suppress(Exception):  # a connection that is closed under a call fails in many ways
            link.dismiss(leases)

    def _usable(self) -> list[DaskWorker]:
        with self._changed:
            return [member for member in self._members.values() if member.ready and self.has(member)]

    def _find(self, alone: bool) -> DaskWorker:
        since, wait = time.monotonic(), self._settings.wait
        while True:
            self.check()
            usable = self._usable()
            if free := [m for m in usable if not m.reserved and (alone or m.busy < m.slots)]:
                return min(free, key=lambda member: member.busy / member.slots)
            if usable or not self._link:
                since = time.monotonic()
            elif time.monotonic() - since > wait:
                self._failure = EvoAllocError(
                    f"The Dask cluster at {self._settings.address} had no usable worker for {wait:g} s "
                    f"(the setting dask.wait). {self._why_none()} {WAY_OUT}"
                )
                continue
            elif time.monotonic() - since > QUIET_SECONDS:
                self._warn(f"Waiting up to {wait:g} s for a usable Dask worker. {self._why_none()}")
            self._changed.wait(POLL_SECONDS)

    def _why_none(self) -> str:
        if not self._members:
            return "It has no workers. Start some."
        if not (able := [member for member in self._members.values() if member.slots]):
            asked = " ".join(f"{name}={amount:g}" for name, amount in self._settings.resources.items())
            return f"No worker has {asked}. Start some with --resources '{asked}', or change dask.resources."
        if barred := next((member for member in able if member.obstacle), None):
            return f"Worker {barred.address}: {barred.obstacle}"
        return "Its workers are busy with other tasks, or are still receiving the problem. Raise dask.wait."

    def _watch(self) -> None:
        try:
            self._link = link = SchedulerClient(self._settings)
        except EvoAllocError as error:
            self._failure = error
            return
        try:
            while not self._closed.is_set():
                self._muster(link)
                self._closed.wait(POLL_SECONDS)
        except Exception:  # noqa: BLE001 - a broken connection fails in many ways
            self._failure = link.lost()
        if not self._members:  # `close` may have come before there was a link
            link.close()

    def _muster(self, link: SchedulerClient) -> None:
        present = link.addresses()
        for member in list(self._members.values()):
            if member.address not in present or not self.has(member):
                self.drop(member)
        if present - self._members.keys():
            for address, slots in link.slots().items():
                with self._changed:
                    if address not in self._members:
                        self._members[address] = member = DaskWorker(address, slots)
                        if slots:
                            threading.Thread(target=partial(self._admit, link, member), daemon=True).start()

    def _admit(self, link: SchedulerClient, member: DaskWorker) -> None:
        try:
            member.lease = lease = link.lease(member.address)
            while not lease.done():
                if self._closed.wait(0.02) or not self.has(member):
                    return
            if error := lease.exception():
                raise error
            with self._admissions:
                arguments = (lease.key, self._terms, self._archive, member.slots)
                missing = link.call(member.address, worker.enter, *arguments)
        except Exception as error:  # noqa: BLE001 - whatever a worker raises bars only that worker
            self._bar(link, member, error)
            return
        if missing:
            self._warn(f"Containment is incomplete on Dask workers. {' '.join(missing)}")
        with self._changed:
            member.ready = True
            self._changed.notify_all()

    def _bar(self, link: SchedulerClient, member: DaskWorker, error: Exception) -> None:
        if isinstance(error, ImportError):
            member.obstacle = f"It cannot import EvoAlloc ({error}). Install it there, with Dask."
        else:
            member.obstacle = str(error) if isinstance(error, EvoAllocError) else f"It failed with {error!r}."
        if link.is_up and self.has(member) and not self._closed.is_set():
            self._warn(f"A Dask worker is left out. {member.obstacle}")


def _lapsed(member: DaskWorker) -> bool:
    return member.lease is None or member.lease.status != "finished"
