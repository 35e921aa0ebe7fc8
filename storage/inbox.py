"""A run's inbox: the steering requests that no commit has turned into rows yet, each a file of its own.

Any process may post to it, while the run holds its lock or not. Only the run's writer removes from it.
"""

import json
import logging
import secrets
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from evoalloc_core.records.tables import Row, Steering, SteeringKind
from storage import files
from storage.inspection import listing

INBOX = "inbox"


class Inbox:
    def __init__(self, run_folder: Path) -> None:
        self.folder = run_folder / INBOX

    def post(
        self, kind: SteeringKind, text: str = "", *, replaces: bool = False, code: str | None = None
    ) -> Steering:
        """The request is durable when this returns."""
        now = datetime.now(UTC)
        request = Steering(
            request_id=f"{now:%Y%m%d-%H%M%S-%f}-{secrets.token_hex(2)}",
            kind=kind,
            text=text,
            replaces=replaces,
            code=code,
            requested_at=now.isoformat(),
        )
        files.write_atomic(self._path(request), json.dumps(vars(request)).encode())
        return request

    def read(self) -> list[Steering]:
        """Oldest first. A crash may have left some that are committed already."""
        requests = []
        for path in (self.folder / name for name in sorted(listing(self.folder)) if name.endswith(".json")):
            try:
                with suppress(FileNotFoundError):  # committed meanwhile
                    requests.append(Steering(**json.loads(path.read_bytes())))
            except (OSError, ValueError, TypeError):
                _warn_once(path)
        return requests

    def has_pause(self) -> bool:
        """Whether the run was told to pause since it was last resumed. It is asked before each call."""
        return any(name.endswith(".pause.json") for name in listing(self.folder))

    def pauses(self) -> list[Steering]:
        return [request for request in self.read() if request.kind == "pause"]

    def discard(self, committed: Iterable[Row]) -> None:
        """Remove the requests that are among these rows."""
        for row in committed:
            if isinstance(row, Steering):
                files.remove(self._path(row))

    def _path(self, request: Steering) -> Path:
        return self.folder / f"{request.request_id}.{request.kind}.json"


@cache
def _warn_once(path: Path) -> None:
    logging.getLogger("evoalloc").warning("The request %s is damaged. Delete it, and make it again.", path)
