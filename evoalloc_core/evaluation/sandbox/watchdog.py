"""The limits on a whole tree of processes, which no rlimit expresses. They are polled, so they bind root."""

from __future__ import annotations

import contextlib
import os
import resource
import stat
import time
from pathlib import Path

from . import processes
from .confinement import Sandbox
from .mounts import SHARED_MEMORY
from .processes import Process, ProcessTree

TICK_SECONDS = 0.02
_PAUSE_FACTOR = 20
"""A costly measurement waits this many times as long as it took."""
_BLOCK = 4096


class Watchdog:
    """Watches one run. Files changed before `since`, in nanoseconds, are the problem's and are free."""

    def __init__(self, sandbox: Sandbox, tree: ProcessTree, since: int) -> None:
        self._policy = sandbox.policy
        self._folders = [sandbox.scratch, *([SHARED_MEMORY] if sandbox.own_shared_memory else [])]
        self._tree = tree
        self._since = since
        self._next_count = self._next_measure = time.monotonic() + TICK_SECONDS

    def excess(self) -> str | None:
        """The limit that has been passed, in words. Cheap to call often."""
        policy, now = self._policy, time.monotonic()
        if now < self._next_count:
            return None
        self._next_count = now + TICK_SECONDS / 2
        members = self._tree.members()
        if sum(max(process.threads, 1) for process in members) > policy.processes:
            return f"had over {policy.processes} processes and threads, the setting sandbox.processes"
        if now < self._next_measure:
            return None
        started = time.process_time()
        if _exceeds_memory(members, policy.memory_mb * 2**20):
            return f"used over {policy.memory_mb} MB of memory, the setting evaluation.memory_mb"
        if self._exceeds_scratch(policy.scratch_mb * 2**20 - _unlinked_bytes(members)):
            return f"wrote over {policy.scratch_mb} MB of files, the setting sandbox.scratch_mb"
        self._next_measure = now + _PAUSE_FACTOR * (time.process_time() - started)
        return None

    def _exceeds_scratch(self, room: int) -> bool:
        pending = [str(folder) for folder in self._folders]
        while pending and room >= 0:
            with contextlib.suppress(OSError), os.scandir(pending.pop()) as entries:
                for entry in entries:
                    with contextlib.suppress(OSError):
                        info = entry.stat(follow_symlinks=False)
                        if info.st_ctime_ns >= self._since:
                            room -= max(info.st_blocks * 512 // max(info.st_nlink, 1), _BLOCK)
                        if stat.S_ISDIR(info.st_mode):
                            pending.append(entry.path)
                            if not os.access(entry.path, os.R_OK | os.X_OK):
                                Path(entry.path).chmod(0o700)
        return room < 0


def _exceeds_memory(members: list[Process], limit: int) -> bool:
    """Resident sizes are cheap, but count a shared page once for each process. They only rule out."""
    if sum(process.resident_pages for process in members) * resource.getpagesize() <= limit:
        return False
    return sum(map(_own_bytes, members)) > limit


def _own_bytes(process: Process) -> int:
    try:
        lines = processes.read(f"/proc/{process.pid}/smaps_rollup").splitlines()
    except PermissionError:
        return process.resident_pages * resource.getpagesize()
    except OSError:
        return 0
    return 1024 * sum(int(line.split()[1]) for line in lines if line.startswith((b"Pss_Anon", b"Pss_Shmem")))


def _unlinked_bytes(members: list[Process]) -> int:
    """The size of open files that have no name: deleted ones, and those made in memory."""
    sizes = {}
    for process in members:
        with contextlib.suppress(OSError), os.scandir(f"/proc/{process.pid}/fd") as entries:
            for entry in entries:
                with contextlib.suppress(OSError):
                    if (info := entry.stat()).st_nlink == 0:
                        sizes[info.st_dev, info.st_ino] = info.st_blocks * 512
    return sum(sizes.values())
