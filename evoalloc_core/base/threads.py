"""Fanning out inside a stage. One failure halts the run, but what is in flight may still land on disk."""

import contextvars
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from evoalloc_core.base.errors import Interrupted

T = TypeVar("T")
R = TypeVar("R")


def spawn(work: Callable[[], R], halted: threading.Event) -> Future[R]:
    """Start `work` on a daemon thread: unlike a pool's, it cannot hold up the exit after Ctrl-C."""
    future: Future[R] = Future()

    def attempt() -> None:
        try:
            future.set_result(work())
        except BaseException as error:  # noqa: BLE001 - raised again by `gather`
            halted.set()
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(attempt,), daemon=True).start()
    return future


def gather(futures: Sequence[Future[R]]) -> list[R]:
    """Wait for all, then raise the failure that caused the halt rather than one that followed from it."""
    wait(futures)
    for future in futures:
        if (error := future.exception()) and not isinstance(error, Interrupted):
            raise error
    return [future.result() for future in futures]


def fan_out(work: Callable[[T], R], items: Iterable[T], halted: threading.Event) -> list[R]:
    """`work` on all items at once. Runners and gateways bound their own concurrency."""
    return gather([spawn(partial(work, item), halted) for item in items])


class Turns:
    """Lets overlapping generations through one at a time, in order."""

    def __init__(self, first: int, halted: threading.Event) -> None:
        self._next, self._halted = first, halted
        self._changed = threading.Condition()

    @contextmanager
    def take(self, generation: int) -> Iterator[None]:
        with self._changed:
            while not self._changed.wait_for(lambda: self._next == generation, timeout=0.1):
                if self._halted.is_set():
                    raise Interrupted
        yield
        with self._changed:
            self._next += 1
            self._changed.notify_all()
