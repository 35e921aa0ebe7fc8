"""Everything that confines a forked process, prepared once so that it takes few system calls."""

from __future__ import annotations

import os
import resource
import signal
import sys
from pathlib import Path

from . import kernel, landlock, mounts, processes, seccomp
from .access import Access
from .policy import Policy
from .workspace import remove

_SPARE_TASKS = 4096


class Sandbox:
    """Made by the server, which itself stays outside."""

    def __init__(self, policy: Policy, scratch: Path) -> None:
        self.policy = policy
        self.scratch, self.steps = scratch, scratch / "steps"
        self._enabled = policy.enabled and kernel.LINUX
        self.own_shared_memory = self._enabled and self._enter_mounts()
        version = landlock.version() if self._enabled else 0
        self._access = Access(policy, scratch) if version else None
        self._ruleset = landlock.ruleset(self._access.evaluator) if self._access else None
        self._filter = None
        if self._enabled and seccomp.available():
            # Each is allowed where Landlock keeps it inside the sandbox. CUDA needs a socket to start.
            self._filter = seccomp.Filter(
                network=policy.network,
                unix_sockets=version >= landlock.GUARDS_SOCKETS or policy.gpu,
                tracing=version > 0,
                truncation=not 0 < version < landlock.GUARDS_TRUNCATION,
            )

    def enter(self, further_layer: int | None = None) -> None:
        """Confine a newly forked process, before any of the user's code runs."""
        os.setsid()
        processes.die_with_parent()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        self._limit()
        if self._enabled:
            kernel.drop_privileges()
        ruleset = self._ruleset
        if self._access and self.policy.gpu:  # CUDA names its threads through /proc
            ruleset = landlock.ruleset([*self._access.evaluator, ("/proc/self/task", landlock.DEVICE)])
        for layer in (ruleset, further_layer):
            if layer is not None:
                landlock.restrict(layer)
        if self._filter:
            self._filter.install()

    def candidate_layer(self, files: list[Path], writable: Path) -> int | None:
        """The further layer for a candidate that consists of `files`, if there is Landlock."""
        if self._access is None:
            return None
        return landlock.ruleset(
            [
                *self._access.candidate,
                *((os.path.realpath(path), landlock.READ) for path in files),
                (str(self.scratch), landlock.LIST),  # an import lists the folder first
                (str(writable), landlock.WRITE),
                (str(self.steps), landlock.DEVICE),
                ("/proc", landlock.DEVICE),  # left to the first layer
            ]
        )

    def sweep(self) -> None:
        """Remove what a run left outside the scratch folder."""
        for path in mounts.SHARED_MEMORY.iterdir() if self.own_shared_memory else ():
            remove(path)

    def _enter_mounts(self) -> bool:
        policy = self.policy
        writable = [str(self.scratch), *policy.write, *(["/proc"] if policy.gpu else [])]
        needed = map(Path, [*writable, *policy.read, *policy.share, *policy.problems, sys.prefix])
        replaceable = not any(path.is_relative_to(mounts.SHARED_MEMORY) for path in needed)
        return mounts.enter(writable, policy.scratch_mb if replaceable else None) and replaceable

    def _limit(self) -> None:
        _lower(resource.RLIMIT_CORE, 0)
        _lower(resource.RLIMIT_FSIZE, self.policy.file_mb * 2**20)
        if kernel.LINUX:
            # Data, not address space, of which runtimes reserve far more than they use. What the server has
            # preloaded is not charged to the candidate.
            inherited = int(processes.read("/proc/self/statm").split()[5]) * resource.getpagesize()
            _lower(resource.RLIMIT_DATA, inherited + self.policy.memory_mb * 2**20)
            # Only a backstop for the watchdog: this counts all of a user's tasks, and does not bind root.
            tasks = int(processes.read("/proc/loadavg").split()[3].partition(b"/")[2])
            _lower(resource.RLIMIT_NPROC, tasks + self.policy.processes + _SPARE_TASKS)


def _lower(kind: int, limit: int) -> None:
    _, hard = resource.getrlimit(kind)
    limit = min(limit, sys.maxsize if hard == resource.RLIM_INFINITY else hard)
    resource.setrlimit(kind, (limit, limit))
