"""One forked child, as the server sees it: deadlines, output, and how it died."""

from __future__ import annotations

import contextlib
import json
import os
import select
import signal
import socket
import time
from typing import Any

from . import evaluate, processes
from .workspace import Workspace

ANSWER_BYTES = 64 * 2**20
OUTPUT_BYTES = 64 * 2**10
_POLL_SECONDS = 0.05
_EXIT_SECONDS = 2.0


class Child:
    def __init__(self, workspace: Workspace, memory_mb: int, host: socket.socket) -> None:
        self._workspace = workspace
        self._host = host
        self._channel, theirs = socket.socketpair()
        self._printed, printing = os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                evaluate.main(theirs, printing, workspace, memory_mb)
            finally:
                os._exit(evaluate.CUT_OFF)
        theirs.close()
        os.close(printing)
        self._sources = [self._printed, self._channel.fileno(), host.fileno()]
        self._output = b""
        self._status: int | None = None
        self._set_up = False

    def ask(self, question: object, timeout: float) -> dict[str, Any]:
        """Reply with the child's `answer`, how it `died`, or that it ran into its `timeout`."""
        deadline = time.monotonic() + timeout
        if not self._set_up:
            self._await_setup()
        self._channel.settimeout(timeout)
        with contextlib.suppress(OSError):  # listening finds out why
            self._channel.sendall(json.dumps(question).encode() + b"\n")
        return self._listen(deadline)

    def end(self) -> str:
        """Kill the child with all that it started, and return the tail of what they printed."""
        processes.kill(-self.pid)
        if self._status is None:
            processes.kill(self.pid)
            os.waitpid(self.pid, 0)
        processes.kill_descendants()
        if select.select([self._printed], [], [], 0)[0]:
            self._read_output()
        os.close(self._printed)
        self._channel.close()
        return self._workspace.without_paths(self._output.decode(errors="replace"))

    def _await_setup(self) -> None:
        """Until the child says that it is set up, only our code has run in it, so a failure is ours."""
        greeting = self._channel.recv(4096)
        if greeting != evaluate.READY:
            raise RuntimeError(f"a child process could not be set up: {greeting.decode(errors='replace')}")
        self._set_up = True

    def _listen(self, deadline: float) -> dict[str, Any]:
        answer = bytearray()
        while True:
            # Death is polled for, since a grandchild can hold the channel open.
            dead = self._has_exited()
            left = deadline - time.monotonic()
            ready = select.select(self._sources, [], [], 0 if dead else max(0, min(left, _POLL_SECONDS)))[0]
            if self._host.fileno() in ready:
                raise ConnectionResetError("the host hung up")
            if self._printed in ready:
                self._read_output()
            if self._channel.fileno() in ready:
                chunk = self._read_channel()
                answer += chunk
                if not chunk:
                    return {"died": self._cause_of_death()}
                if len(answer) > ANSWER_BYTES:
                    return {"died": f"returned more than {ANSWER_BYTES // 2**20} MB"}
                if chunk.endswith(b"\n"):
                    return {"answer": self._workspace.without_paths(answer.decode(errors="replace"))}
            elif dead:
                return {"died": self._cause_of_death()}
            if left <= 0:
                return {"timeout": True}

    def _read_channel(self) -> bytes:
        try:
            return self._channel.recv(2**16)
        except ConnectionError:
            return b""

    def _read_output(self) -> None:
        chunk = os.read(self._printed, OUTPUT_BYTES)
        self._output = (self._output + chunk)[-OUTPUT_BYTES:]
        if not chunk and self._printed in self._sources:
            self._sources.remove(self._printed)

    def _has_exited(self) -> bool:
        if self._status is None:
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            if pid:
                self._status = os.waitstatus_to_exitcode(status)
        return self._status is not None

    def _cause_of_death(self) -> str:
        deadline = time.monotonic() + _EXIT_SECONDS
        while not self._has_exited() and time.monotonic() < deadline:
            time.sleep(0.001)
        if self._status is None or self._status == evaluate.CUT_OFF:
            return "closed the file descriptors that carry its result"
        if self._status < 0:
            return f"was killed by signal {-self._status} ({signal.strsignal(-self._status)})"
        return f"exited with code {self._status} before it gave a result"
