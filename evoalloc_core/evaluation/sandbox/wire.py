"""Lines of JSON over a socket."""

from __future__ import annotations

import json
import socket
from typing import Any


class Wire:
    """One end of a connection on which the two sides take turns to send."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self._lines = connection.makefile("rb")

    def send(self, message: object) -> None:
        self.connection.sendall(json.dumps(message).encode() + b"\n")

    def receive(self) -> Any:
        """The next message. Raises `ConnectionError` once the other side is gone."""
        line = self._lines.readline()
        if not line.endswith(b"\n"):
            raise ConnectionResetError("the other side hung up")
        return json.loads(line)

    def close(self) -> None:
        self._lines.close()
        self.connection.close()
