"""Running Prefect in a Python caller's process, without disturbing their logging or event loop."""

import asyncio
import functools
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from evoalloc_core.base.interrupts import unmasking_interrupts

_lock = threading.Lock()


class _MutedLogger:
    """Keeps a library's log from the caller's handlers while any run is going."""

    def __init__(self, library: str) -> None:
        self._runs = 0
        self._logger = logging.getLogger(library)
        self._before = self._logger.handlers, self._logger.propagate

    def __enter__(self) -> None:
        with _lock:
            if not self._runs:
                self._before = self._logger.handlers, self._logger.propagate
                self._logger.handlers, self._logger.propagate = [logging.NullHandler()], False
            self._runs += 1

    def __exit__(self, *_: object) -> None:
        with _lock:
            self._runs -= 1
            if not self._runs:
                self._logger.handlers, self._logger.propagate = self._before


_prefect, quiet_requests = _MutedLogger("prefect"), _MutedLogger("httpx")


@contextmanager
def quiet_prefect() -> Iterator[None]:
    """Inside, Prefect logs nothing, and is synchronous even where an event loop is running."""
    # In a loop, Prefect returns awaitables. A thread of our own would hide it too, but also Ctrl-C.
    loop = asyncio._get_running_loop()
    asyncio._set_running_loop(None)
    try:
        with _lock, unmasking_interrupts():
            _import_prefect()
        with _prefect:
            yield
    finally:
        asyncio._set_running_loop(loop)


@functools.cache
def _import_prefect() -> None:
    """Prefect's `dictConfig` would close every handler in the process, and take over the root logger."""
    root, closable = logging.getLogger(), vars(logging)["_handlerList"]
    handlers, level, theirs = root.handlers[:], root.level, closable[:]
    closable.clear()
    try:
        from prefect import flow  # noqa: F401 - the first use of this name sets up its logging
    finally:
        closable[:0] = theirs
        # Its console now serves Prefect alone, for any flows of the caller's own.
        logging.getLogger("prefect").handlers += [new for new in root.handlers if new not in handlers]
        root.handlers = handlers
        root.setLevel(level)
