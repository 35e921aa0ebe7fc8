"""Bounding a child, and ending everything that it started."""

from __future__ import annotations

import contextlib
import ctypes
import os
import resource
import signal
import sys
import time
from pathlib import Path

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


def adopt_orphans() -> None:
    """Become the parent of every orphaned descendant. Off Linux, only a process group can be followed."""
    _set(_PR_SET_CHILD_SUBREAPER, 1)


def confine(memory_mb: int) -> None:
    """Put a newly forked child under its limits, before any of the user's code runs."""
    os.setsid()
    _set(_PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        # Data, not address space, of which runtimes reserve far more than they use. What the server has
        # preloaded is not charged to the candidate.
        inherited = int(Path("/proc/self/statm").read_bytes().split()[5]) * resource.getpagesize()
        limit = min(inherited + memory_mb * 2**20, sys.maxsize)
        _, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if hard != resource.RLIM_INFINITY:
            limit = min(limit, hard)
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))


def kill(pid: int) -> None:
    """Kill a process or, given its negative, a process group."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, signal.SIGKILL)


def kill_descendants() -> None:
    """Kill and reap children until there are none. Each death hands us the next generation."""
    with contextlib.suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for pid in _children():
                    kill(-pid)
                    kill(pid)
                time.sleep(0.001)


def _children() -> list[int]:
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, IndexError):
            if int((process / "stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(process.name))
    return found


def _set(option: int, value: int) -> None:
    if _prctl is not None:
        _prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))
