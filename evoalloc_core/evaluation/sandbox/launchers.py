"""The two ways to get a process for a candidate: from the zygote or, outside EvoAlloc, by a plain fork."""

from __future__ import annotations

import _thread
import contextlib
import json
import mmap
import os
import socket
import sys
from pathlib import Path

from . import candidate, processes
from .confinement import Sandbox
from .zygote import NAMES_BYTES, RECEIVED


class ZygoteLink:
    """An evaluator's connection to the zygote, through which `kit.call` asks for processes."""

    current: ZygoteLink | None = None

    def __init__(
        self,
        zygote: socket.socket,
        sandbox: Sandbox,
        readable: list[Path],
        paths: tuple[list[str], list[str]],
    ) -> None:
        """`paths` go before a candidate's import path, and after it."""
        self.paths = paths
        self._zygote = zygote
        self._sandbox = sandbox
        self._readable = readable
        self._inode: int | None = None
        self._ruleset: int | None = None
        self._lock = _thread.allocate_lock()
        self._used = mmap.mmap(-1, 1)  # shared, so that calls from the evaluator's own forks count
        self.home = sandbox.candidate_home

    @property
    def used(self) -> bool:
        return bool(self._used[0])

    def request(self, program: Path, channel: socket.socket, control: socket.socket) -> None:
        self._used[0] = 1
        with self._lock:
            layer = self._layer(program)
            descriptors = [channel.fileno(), control.fileno(), 2, *([] if layer is None else [layer])]
            socket.send_fds(self._zygote, [b"c"], descriptors)

    def _layer(self, program: Path) -> int | None:
        """The candidate's Landlock rules. They name inodes, so they last until the program is replaced."""
        inode = program.stat().st_ino
        if inode != self._inode:
            self.home.mkdir(exist_ok=True)
            stale = self._ruleset
            self._ruleset = self._sandbox.candidate_layer([program, *self._readable])
            self._inode = inode
            if stale is not None:
                os.close(stale)
        return self._ruleset


class FromZygote:
    """A process of the zygote's, confined apart from the evaluator."""

    def __init__(self, link: ZygoteLink, program: Path, channel: socket.socket) -> None:
        self.home, self.paths = str(link.home), link.paths
        self._control, theirs = processes.socket_pair()
        with theirs:
            link.request(program, channel, theirs)
            self._control.recv(len(RECEIVED))

    def remember(self, imported: list[str]) -> None:
        """Have the modules preloaded for later calls, where that is safe."""
        if imported:
            with contextlib.suppress(OSError):
                self._control.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, NAMES_BYTES)  # macOS has 8 KB
                self._control.send(json.dumps(imported).encode(), socket.MSG_DONTWAIT)

    def status(self) -> int:
        self._control.shutdown(socket.SHUT_WR)
        return int(self._control.recv(16))

    def close(self) -> None:
        with self._control, contextlib.suppress(OSError):
            self._control.shutdown(socket.SHUT_WR)  # another fork of the evaluator may hold a copy


class Forked:
    """A copy of the evaluator's process. It cannot change the evaluator's memory, but it can read it."""

    home = ""
    paths: tuple[list[str], list[str]] = ([], [])

    def __init__(self, channel: socket.socket) -> None:
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
        self._status: int | None = None
        self._pid = os.fork()
        if self._pid == 0:
            try:
                os.dup2(2, 1)  # the evaluator may print its result
                candidate.main(channel)
            finally:
                os._exit(0)

    def remember(self, imported: list[str]) -> None:
        """Nothing is preloaded into the user's own process."""

    def status(self) -> int:
        if self._status is None:
            self._status = processes.end(self._pid)
        return self._status

    def close(self) -> None:
        self.status()


def launch(program: Path, channel: socket.socket) -> FromZygote | Forked:
    """Start a process that answers one request on `channel`."""
    return FromZygote(ZygoteLink.current, program, channel) if ZygoteLink.current else Forked(channel)
