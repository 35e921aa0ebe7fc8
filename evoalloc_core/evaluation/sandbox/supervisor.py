"""Forking an evaluator's process and supervising it: deadlines, limits, output, steps, and how it died."""

from __future__ import annotations

import contextlib
import json
import os
import select
import signal
import socket
import time
from typing import Any

from . import evaluate, kernel, processes
from .confinement import Sandbox
from .processes import ProcessTree
from .steps import StepQueue
from .watchdog import TICK_SECONDS, Watchdog
from .workspace import Workspace
from .zygote import Zygote

ANSWER_BYTES = 64 * 2**20
OUTPUT_BYTES = 64 * 2**10
_EXIT_SECONDS = 2.0
_TIMED_TICK_SECONDS, _HELD_TICK_SECONDS = 0.1, 1.0
"""How often a timed child is looked at while it runs, and while it is held. A look takes from its time."""


class Supervisor:
    def __init__(
        self,
        workspace: Workspace,
        sandbox: Sandbox,
        zygote: Zygote,
        tree: ProcessTree,
        host: socket.socket,
        progress: str | None,
        *,
        timed: bool,
    ) -> None:
        """If `timed`, the child's processes run only while it is asked, and only where the server may."""
        self._timed, self._tick = timed, _TIMED_TICK_SECONDS if timed else TICK_SECONDS
        self._workspace = workspace
        self._zygote = zygote
        self._tree = tree
        self._host = host
        self._broker = sandbox.broker
        self._watchdog = Watchdog(sandbox, tree, workspace.program.stat().st_ctime_ns)
        self._excess: str | None = None
        self._steps = StepQueue(sandbox.steps, progress)
        to_zygote = zygote.open()
        self._channel, theirs = socket.socketpair()
        self._printed, printing = os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                evaluate.main(theirs, to_zygote, printing, workspace, sandbox, bool(progress))
            finally:
                os._exit(evaluate.CUT_OFF)
        theirs.close()
        to_zygote.close()
        os.close(printing)
        self._sources = [self._printed, self._steps.reported, self._channel.fileno(), host.fileno()]
        self._answer = bytearray()
        self._paused: list[int] = []
        self._output = b""
        self._status: int | None = None
        self._set_up = False

    def ask(self, request: object, timeout: float, *, pause: bool) -> dict[str, Any]:
        """Reply with the child's next `step` or `answer`, how it `died`, or that it ran into its `timeout`.

        A request of None goes on after a step. With `pause`, all its processes are held at the next one.
        """
        deadline = time.monotonic() + timeout
        if not self._set_up:
            self._await_setup()
        if self._timed:
            processes.keep_beside_us(self._zygote.pid, *(pid for pid in self._paused if pid > 0))
        processes.kill(*self._paused, by=signal.SIGCONT)
        self._paused = []
        if request is not None:
            self._channel.settimeout(timeout)
            with contextlib.suppress(OSError):  # listening finds out why
                self._channel.sendall(json.dumps(request).encode() + b"\n")
        reply = self._listen(deadline)
        if (pause and "step" in reply) or (self._timed and "answer" in reply):
            processes.kill(-self.pid, by=signal.SIGSTOP)  # at once: listing the rest takes a moment
            self._paused = [-self.pid, *(process.pid for process in self._tree.members())]
            processes.kill(*self._paused, by=signal.SIGSTOP)
        if self._timed:  # its calls may all be shorter than a tick
            self._enforce_limits()
        return {"died": self._excess} if self._timed and self._excess else reply

    def watch_until_asked(self) -> None:
        """What a program left running is bound by the limits between requests too."""
        tick = _HELD_TICK_SECONDS if self._timed and self._paused else TICK_SECONDS
        while not self._wait([self._host.fileno()], tick):
            self._enforce_limits()

    def end(self) -> str:
        """Kill the child with all that it started, and return the tail of what they printed."""
        self.kill()
        if select.select([self._printed], [], [], 0)[0]:
            self._read_output()
        os.close(self._printed)
        self._channel.close()
        self._steps.close()
        self._watchdog.close()
        return self._workspace.without_paths(self._output.decode(errors="replace"))

    def kill(self) -> None:
        if self._status is None:
            self._status = processes.end(self.pid)
        elif not kernel.LINUX:  # where descendants cannot be listed
            processes.kill(-self.pid)
        self._zygote.end()
        self._tree.kill()

    def _wait(self, sources: list[int], seconds: float) -> list[int]:
        """Those that are readable. A call for the broker is served, and also ends the wait."""
        if self._broker is None:
            return select.select(sources, [], [], seconds)[0]
        ready = select.select([*sources, self._broker.fileno()], [], [], seconds)[0]
        self._broker.serve()
        return [source for source in ready if source in sources]

    def _enforce_limits(self) -> None:
        if self._excess is None:
            self._excess = self._watchdog.excess()
            if self._excess:
                self.kill()

    def _await_setup(self) -> None:
        """Until the child says that it is set up, only our code has run in it, so a failure is ours."""
        greeting = self._channel.recv(4096)
        if greeting != evaluate.READY:
            raise RuntimeError(f"a child process could not be set up: {greeting.decode(errors='replace')}")
        self._set_up = True

    def _listen(self, deadline: float) -> dict[str, Any]:
        """Steps come before the answer or the death that followed them."""
        answer = self._answer
        while not self._excess:
            if self._steps.values:
                return {"step": self._steps.values.popleft()}
            self._steps.release()
            # Death is polled for, since a grandchild can hold the channel open.
            dead = self._has_exited()
            left = deadline - time.monotonic()
            ready = self._wait(self._sources, 0 if dead else max(0, min(left, self._tick)))
            if self._host.fileno() in ready:
                raise ConnectionResetError("the host hung up")
            if self._printed in ready:
                self._read_output()
            if self._steps.reported in ready:
                self._steps.read_reports()
            if self._channel.fileno() in ready and not self._steps.values:
                chunk = self._read_channel()
                answer += chunk
                if not chunk:
                    return {"died": self._cause_of_death()}
                if len(answer) > ANSWER_BYTES:
                    return {"died": f"returned more than {ANSWER_BYTES // 2**20} MB"}
                if chunk.endswith(b"\n"):
                    self._answer = bytearray()
                    return {"answer": self._workspace.without_paths(answer.decode(errors="replace"))}
            elif dead and not self._steps.values:
                return {"died": self._cause_of_death()}
            if left <= 0:
                return {"timeout": True}
            self._enforce_limits()
        return {"died": self._excess}

    def _read_channel(self) -> bytes:
        try:
            return self._channel.recv(2**16)
        except ConnectionError:
            return b""

    def _read_output(self) -> None:
        chunk = os.read(self._printed, OUTPUT_BYTES)
        self._output = (self._output + chunk)[-OUTPUT_BYTES:]
        self._steps.read_output(chunk)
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
            self._enforce_limits()
        if self._excess:
            return self._excess
        if self._status is None or self._status == evaluate.CUT_OFF:
            return "closed the file descriptors that carry its result"
        return processes.cause_of_death(self._status)
