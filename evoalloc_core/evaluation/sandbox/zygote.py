"""The pristine process from which candidates are forked.

The server forks it before it has seen an instance or a result, and arguments go straight to each candidate.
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
_NAMES_BYTES = 2**17


class Zygote:
    """The server's handle on the process."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._orders, theirs = socket.socketpair()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                processes.die_with_parent()
                _Forker(sandbox, theirs).serve()
            finally:
                os._exit(1)
        theirs.close()

    def open(self) -> socket.socket:
        """A line on which one evaluator can ask for processes."""
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._orders, [_OPEN], [theirs.fileno()])
        return ours

    def end(self) -> None:
        """Cut the line, and kill the processes that were asked for on it."""
        self._orders.sendall(_END)
        if not self._orders.recv(1):
            raise ConnectionResetError("the zygote died")


class _Forker:
    """A request is one byte with a channel, a leash, an output and perhaps a Landlock layer attached.

    The process lives until its leash is let go. The evaluator may first say on the leash what the process
    imported, and may then read there how it ended.
    """

    def __init__(self, sandbox: Sandbox, orders: socket.socket) -> None:
        self._sandbox = sandbox
        self._orders = orders
        self._line: socket.socket | None = None
        self._leashes: dict[socket.socket, int] = {}
        self._selector = selectors.PollSelector()
        self._selector.register(orders, selectors.EVENT_READ, self._obey)

    def serve(self) -> None:
        compile("", "", "exec")  # the first use builds every syntax-tree type, which each fork would repeat
        imports.preload([])
        while True:
            key, _ = self._selector.select()[0]  # one at a time, since each may close the others
            key.data(key.fileobj)

    def _obey(self, orders: socket.socket) -> None:
        order, descriptors, _, _ = socket.recv_fds(orders, 1, 1)
        if order == _OPEN:
            self._line = socket.socket(fileno=descriptors[0])
            self._selector.register(self._line, selectors.EVENT_READ, self._fork)
            return
        self._cut()
        for leash in list(self._leashes):
            self._release(leash)
        orders.sendall(_END)  # fails once the server is gone, which ends us

    def _cut(self) -> None:
        if self._line is not None:
            self._selector.unregister(self._line)
            self._line.close()
            self._line = None

    def _fork(self, line: socket.socket) -> None:
        _, descriptors, _, _ = socket.recv_fds(line, 1, 4)
        try:
            channel, leash, output, *layer = descriptors
            held = socket.socket(fileno=leash)
        except (OSError, ValueError):  # the evaluator hung up, or wrote over the line
            self._cut()
        else:
            descriptors.remove(leash)
            if (pid := os.fork()) == 0:
                try:
                    self._sandbox.enter(*layer)
                    processes.keep_only(output, channel)
                    candidate.main(socket.socket(fileno=channel))
                finally:
                    os._exit(0)
            self._leashes[held] = pid
            self._selector.register(held, selectors.EVENT_READ, self._release)
        for descriptor in descriptors:
            os.close(descriptor)

    def _release(self, leash: socket.socket) -> None:
        self._selector.unregister(leash)
        status = processes.end(self._leashes.pop(leash))
        with leash, contextlib.suppress(OSError, ValueError, TypeError, RecursionError):
            if names := leash.recv(_NAMES_BYTES, socket.MSG_DONTWAIT):
                imports.preload(map(str, json.loads(names)))
            else:
                leash.send(b"%d" % status, socket.MSG_DONTWAIT)
