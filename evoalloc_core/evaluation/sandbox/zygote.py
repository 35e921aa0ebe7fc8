"""The zygote: a clean process from which candidates are forked.

The server forks it before it has read any instance or result, and arguments go straight to each candidate.
So a candidate that searches its own memory finds nothing of the evaluator's, nor of an earlier call.
"""

from __future__ import annotations

import contextlib
import json
import os
import selectors
import socket

from . import candidate, imports, processes
from .confinement import Sandbox

_OPEN, _END = b"o", b"e"
RECEIVED = b"r"
"""Answers descriptors. Their sender holds them open until then, or macOS may close them in flight."""
NAMES_BYTES = 2**17


class Zygote:
    """The server's handle on the process."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._commands, theirs = socket.socketpair()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                processes.die_with_parent()
                self._commands.close()  # or, off Linux, nothing would tell us that the server has gone
                _Forker(sandbox, theirs).serve()
            finally:
                os._exit(1)
        theirs.close()

    def open(self) -> socket.socket:
        """A socket on which one evaluator can ask for processes."""
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._commands, [_OPEN], [theirs.fileno()])
            self._await_reply()
        return ours

    def end(self) -> None:
        """Close that socket, and kill the processes that were asked for on it."""
        self._commands.sendall(_END)
        self._await_reply()

    def _await_reply(self) -> None:
        if not self._commands.recv(1):
            raise ConnectionResetError("the zygote died")


class _Forker:
    """A request is one byte, sent with a channel, a control socket, an output and perhaps a Landlock layer.

    It is answered on the control socket. The process is killed when the evaluator writes to that or closes
    it. It may write which modules the process imported; if it does not, it can read how the process ended.
    """

    def __init__(self, sandbox: Sandbox, commands: socket.socket) -> None:
        self._sandbox = sandbox
        self._commands = commands
        self._requests: socket.socket | None = None
        self._pids: dict[socket.socket, int] = {}
        self._selector = getattr(selectors, "PollSelector", selectors.SelectSelector)()  # macOS may lack it
        self._selector.register(commands, selectors.EVENT_READ, self._on_command)

    def serve(self) -> None:
        compile("", "", "exec")  # the first use builds every syntax-tree type, which each fork would repeat
        imports.preload([])
        while True:
            key, _ = self._selector.select()[0]  # one at a time, since each may close the others
            key.data(key.fileobj)

    def _on_command(self, commands: socket.socket) -> None:
        command, descriptors, _, _ = socket.recv_fds(commands, 1, 1)
        if command == _OPEN:
            self._requests = socket.socket(fileno=descriptors[0])
            self._selector.register(self._requests, selectors.EVENT_READ, self._fork)
            commands.sendall(RECEIVED)
            return
        self._disconnect()
        for control in list(self._pids):
            self._end_process(control)
        commands.sendall(_END)  # fails once the server is gone, which ends us

    def _disconnect(self) -> None:
        if self._requests is not None:
            self._selector.unregister(self._requests)
            self._requests.close()
            self._requests = None

    def _fork(self, requests: socket.socket) -> None:
        _, descriptors, _, _ = socket.recv_fds(requests, 1, 4)
        try:
            channel, control, output, *layer = descriptors
            held = socket.socket(fileno=control)
        except (OSError, ValueError):  # the evaluator hung up, or wrote over the socket
            self._disconnect()
        else:
            descriptors.remove(control)
            with contextlib.suppress(OSError):
                held.send(RECEIVED, socket.MSG_DONTWAIT)
            if (pid := os.fork()) == 0:
                try:
                    self._sandbox.enter(*layer)
                    processes.keep_only(output, channel)
                    candidate.main(socket.socket(fileno=channel))
                finally:
                    os._exit(0)
            self._pids[held] = pid
            self._selector.register(held, selectors.EVENT_READ, self._end_process)
        for descriptor in descriptors:
            os.close(descriptor)

    def _end_process(self, control: socket.socket) -> None:
        self._selector.unregister(control)
        status = processes.end(self._pids.pop(control))
        with control, contextlib.suppress(OSError, ValueError, TypeError, RecursionError):
            if names := control.recv(NAMES_BYTES, socket.MSG_DONTWAIT):
                imports.preload(map(str, json.loads(names)))
            else:
                control.send(b"%d" % status, socket.MSG_DONTWAIT)
