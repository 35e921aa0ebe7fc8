"""Prefect's server as a child process that ends when its parent does, however that ends.

Run as a script, with the descriptor of a listening socket as its argument. A second argument names a lease
file, and the server then also waits for those who hold a lease. It serves once a byte comes on its input.
"""

import fcntl
import gc
import os
import sys
import threading
import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any

LINGER = 1.5
"""Seconds to go on after the parent lets go: the server writes its records in batches, once a second."""
GRACE = 5
CREATIONS = ("/api/flows/", "/api/flow_runs/", "/api/task_runs/")

App = Callable[..., Awaitable[None]]


def serve(descriptor: int, lease: str | None = None) -> None:
    wanted, parent_gone = threading.Event(), threading.Event()

    def watch() -> None:
        if not sys.stdin.buffer.read(1):
            os._exit(0)
        wanted.set()
        sys.stdin.buffer.read()
        if lease:
            held = os.open(lease, os.O_WRONLY | os.O_CREAT)
            fcntl.flock(held, fcntl.LOCK_EX)
            os.ftruncate(held, 0)
        time.sleep(LINGER)
        parent_gone.set()
        time.sleep(GRACE)
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()

    gc.disable()  # start-up makes millions of objects that last, and no garbage worth the search
    import socket

    import uvicorn
    from prefect.server.api.server import create_app

    app = _queueing_creations(create_app(final=True))
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", lifespan="on"))

    gc.freeze()
    gc.set_threshold(20_000, 20, 20)
    gc.enable()

    def stop() -> None:
        parent_gone.wait()
        server.should_exit = True

    threading.Thread(target=stop, daemon=True).start()
    wanted.wait()
    server.run([socket.socket(fileno=descriptor)])
    os._exit(0)  # tearing down thousands of modules would only keep the parent waiting


def _queueing_creations(app: App) -> App:
    """On SQLite, a transaction that reads and then writes fails if another one writes. These wait instead."""
    from sqlalchemy import Engine, event

    creating = ContextVar("creating", default=False)

    @event.listens_for(Engine, "before_cursor_execute", retval=True, named=True)
    def lock_at_once(statement: str, parameters: object, **_: object) -> tuple[str, object]:
        return (
            "BEGIN IMMEDIATE" if statement == "BEGIN DEFERRED" and creating.get() else statement,
            parameters,
        )

    async def marking(scope: dict[str, Any], receive: object, send: object) -> None:
        creating.set(scope.get("path") in CREATIONS)
        await app(scope, receive, send)

    return marking


if __name__ == "__main__":
    serve(int(sys.argv[1]), *sys.argv[2:])
