"""A runner's fork servers, each of which serves one evaluation after another."""

import threading
from collections.abc import Callable

from evoalloc_core.base.errors import Interrupted
from evoalloc_core.evaluation.forkserver import ForkServer, scratch_trouble


class ServerPool:
    def __init__(self, start: Callable[[], ForkServer]) -> None:
        self._start = start
        self.closed = False
        self._idle: list[ForkServer] = []
        self._servers: set[ForkServer] = set()
        self._lock = threading.Lock()

    def take(self) -> ForkServer:
        """An idle one, or else a new one."""
        with self._lock:
            if self.closed:
                raise Interrupted
            try:
                server = self._idle.pop() if self._idle else self._start()
            except OSError as error:
                raise scratch_trouble(error) from error
            self._servers.add(server)
            return server

    def give_back(self, server: ForkServer) -> None:
        self._idle.append(server)

    def discard(self, server: ForkServer) -> None:
        server.stop()
        with self._lock:
            self._servers.discard(server)

    def close(self) -> None:
        with self._lock:
            self.closed, servers = True, list(self._servers)
        for server in servers:  # so that all remove their files at once
            server.hang_up()
        for server in servers:
            self.discard(server)
