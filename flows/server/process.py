"""Prefect's server as a child process that ends when its parent does, however that ends.

Run as a script, with the descriptor of a listening socket as its argument. It serves once a byte comes on
its input. With a lease file as a second argument, it also has a UI, and waits for those who hold a lease.
"""

import fcntl
import gc
import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

GRACE = 5
"""The most seconds to go on after the parent has gone, in order to store what it has sent."""
NICENESS = 5
"""A quarter of a core that is wanted by another: a busy search must not starve the server for good."""
REFUSED = 78
"""The exit code that makes the last line of output a message for the user."""


def serve(descriptor: int, lease: str | None = None) -> None:
    wanted, in_use, parent_gone = threading.Event(), threading.Event(), threading.Event()

    def watch() -> None:
        if sys.stdin.buffer.read(1):
            wanted.set()
            sys.stdin.buffer.read()
        if lease and wanted.is_set():
            held = os.open(lease, os.O_WRONLY | os.O_CREAT)
            fcntl.flock(held, fcntl.LOCK_EX)
            os.ftruncate(held, 0)
        if in_use.is_set():
            parent_gone.set()
            time.sleep(GRACE)
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()

    gc.disable()  # start-up makes millions of objects that last, and no garbage worth the search
    _in_spare_time(_import_libraries)
    import socket

    import uvicorn

    from evoalloc_core.base.errors import EvoAllocError
    from flows.server import database, internals

    def stop() -> None:
        parent_gone.wait()
        while server.server_state.tasks or internals.has_unread_events():
            time.sleep(0.005)
        server.should_exit = True

    try:
        named = database.named_url()
        app = _in_spare_time(lambda: internals.server_app(temporary=lease is None))
        server = uvicorn.Server(uvicorn.Config(app, log_level="error", lifespan="on"))
        threading.Thread(target=stop, daemon=True).start()
        gc.freeze()
        gc.set_threshold(20_000, 20, 20)
        gc.enable()
        wanted.wait()
        if named:  # our own is made as a draft, which can be dropped at any moment
            in_use.set()
        with database.opened(named):
            in_use.set()
            server.run([socket.socket(fileno=descriptor)])
    except EvoAllocError as error:
        print(*str(error).split(), file=sys.stderr, flush=True)
        os._exit(REFUSED)
    os._exit(0)  # tearing down thousands of modules would only keep the parent waiting


def _import_libraries() -> None:
    sys.path.insert(0, str(Path(__file__).parents[2]))  # our `flows`, whatever else has that name
    import flows.server.database  # noqa: F401

    del sys.path[0]


def _in_spare_time(work: Callable[[], T]) -> T:
    """Give way to the search. No process may raise its priority again, but on Linux a thread has its own."""
    with ThreadPoolExecutor(1) as thread:
        if sys.platform == "linux":
            thread.submit(os.nice, NICENESS)
        return thread.submit(work).result()


if __name__ == "__main__":
    serve(int(sys.argv[1]), *sys.argv[2:])
