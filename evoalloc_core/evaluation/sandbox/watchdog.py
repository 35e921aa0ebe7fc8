"""The limits on a whole tree of processes, which no rlimit expresses. They are polled, so they bind root."""

from __future__ import annotations

import contextlib
import itertools
import os
import stat
import time
from collections.abc import Generator, Iterable
from pathlib import Path

from .confinement import Sandbox
from .memory import MemoryLimit
from .mounts import SHARED_MEMORY
from .processes import Process, ProcessTree

TICK_SECONDS = 0.02
_ASLEEP_SECONDS = 0.1
"""Between looks while no process runs, and so none can take more of anything."""
_PAUSE_FACTOR = 20
"""A costly measurement waits this many times as long as it took."""
_ENTRIES_AT_ONCE = 4000
_BLOCK = 4096


class Watchdog:
    """Watches one run. Files changed before `since`, in nanoseconds, are the problem's and are free."""

    def __init__(self, sandbox: Sandbox, tree: ProcessTree, since: int) -> None:
        self._policy = sandbox.policy
        self._folders = [sandbox.scratch, *([SHARED_MEMORY] if sandbox.own_shared_memory else [])]
        self._tree = tree
        self._since = since
        self._memory = MemoryLimit(self._policy.memory_mb * 2**20)
        self._sizes, self._written = self._new_sizes(), 0
        self._cpu: dict[int, int] = {}
        self._asleep_until = 0.0
        self._next_count = self._next_measure = time.monotonic() + TICK_SECONDS

    def excess(self) -> str | None:
        """The limit that has been passed, in words. Cheap to call often."""
        policy, now = self._policy, time.monotonic()
        if now < self._next_count:
            return None
        self._next_count = now + TICK_SECONDS / 2
        if now < self._asleep_until and _cpu_times(self._cpu) == self._cpu:
            return None
        members = self._tree.members()
        before, self._cpu = self._cpu, _cpu_times(process.pid for process in members)
        self._asleep_until = now + _ASLEEP_SECONDS if before and before == self._cpu else 0.0
        if sum(max(process.threads, 1) for process in members) > policy.processes:
            return f"had over {policy.processes} processes and threads, the setting sandbox.processes"
        if self._memory.is_exceeded(members):
            return f"used over {policy.memory_mb} MB of memory, the setting evaluation.memory_mb"
        if now >= self._next_measure and self._exceeds_scratch(members):
            return f"wrote over {policy.scratch_mb} MB of files, the setting sandbox.scratch_mb"
        return None

    def close(self) -> None:
        self._sizes.close()

    def _exceeds_scratch(self, members: list[Process]) -> bool:
        """A large tree is walked a part at a time, so that memory is not left unwatched meanwhile."""
        started = time.process_time()
        part = list(itertools.islice(self._sizes, _ENTRIES_AT_ONCE))
        self._written += sum(part)
        exceeded = self._written + _unlinked_bytes(members) > self._policy.scratch_mb * 2**20
        if len(part) < _ENTRIES_AT_ONCE:
            self._sizes, self._written = self._new_sizes(), 0
        self._next_measure = time.monotonic() + _PAUSE_FACTOR * (time.process_time() - started)
        return exceeded

    def _new_sizes(self) -> Generator[int, None, None]:
        """What each file and folder is charged."""
        pending = [str(folder) for folder in self._folders]
        while pending:
            with contextlib.suppress(OSError), os.scandir(pending.pop()) as entries:
                for entry in entries:
                    with contextlib.suppress(OSError):
                        info = entry.stat(follow_symlinks=False)
                        size = max(info.st_blocks * 512 // max(info.st_nlink, 1), _BLOCK)
                        yield size if info.st_ctime_ns >= self._since else 0
                        if stat.S_ISDIR(info.st_mode):
                            pending.append(entry.path)
                            if not os.access(entry.path, os.R_OK | os.X_OK):
                                Path(entry.path).chmod(0o700)


def _cpu_times(pids: Iterable[int]) -> dict[int, int]:
    """Each one's nanoseconds, or nothing if one has gone. The clock is what `clock_getcpuclockid` gives."""
    try:
        return {pid: time.clock_gettime_ns(~pid << 3 | 2) for pid in pids}
    except OSError:
        return {}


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
