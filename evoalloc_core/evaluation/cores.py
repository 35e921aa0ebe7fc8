"""The cores of this machine, each used by one timed evaluation at a time.

A core is held by a lock on a file, so that Dask workers and other runs of the same user keep off it too.
"""

import fcntl
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path

from evoalloc_core.base.errors import Interrupted
from evoalloc_core.evaluation.forkserver import scratch_trouble

POLL_SECONDS = 0.005
_TOPOLOGY = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"

Core = tuple[int, ...]
"""The numbers of a physical core's processors. Two of them would slow each other down."""


def physical_cores() -> list[Core]:
    """Those that this process may use."""
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)
    cores: dict[object, Core] = {}
    for processor in sorted(allowed):
        try:
            siblings: object = Path(_TOPOLOGY.format(processor)).read_text()
        except OSError:
            siblings = processor
        cores[siblings] = (*cores.get(siblings, ()), processor)
    return list(cores.values())


class Cores:
    """Equal shares of the cores for up to `workers`, and never for more workers than there are cores."""

    def __init__(self, cores: Sequence[Core], workers: int, closed: Callable[[], bool]) -> None:
        self.workers = min(workers, len(cores))
        self._cores, self._closed = cores, closed
        self._folder = Path(tempfile.gettempdir(), f"evoalloc-cores-{os.getuid()}")

    @contextmanager
    def take(self, last: Sequence[int] = ()) -> Iterator[tuple[int, ...]]:
        """Wait for a share, and give its processors. Those used `last` are preferred, for their caches."""
        wanted, size = sorted(self._cores, key=lambda c: c[0] not in last), len(self._cores) // self.workers
        with ExitStack() as held:
            # One waits at a time, so that whoever has just let go of a core cannot take it straight back.
            with ExitStack() as turn:
                while not self._lock(f"turn-{self._cores[0][0]}", turn):
                    self._wait()
                while True:
                    free = (core for core in wanted if self._lock(str(core[0]), held))
                    if len(share := list(islice(free, size))) == size:
                        break
                    held.close()
                    self._wait()
            yield tuple(processor for core in share for processor in core)

    def _lock(self, name: str, held: ExitStack) -> bool:
        """Whether the lock was free. If so, it lasts as long as `held`, or this process."""
        try:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            with ExitStack() as opened:
                file = opened.enter_context((self._folder / name).open("a"))
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                held.push(opened.pop_all())
        except BlockingIOError:
            return False
        except OSError as error:
            raise scratch_trouble(error) from error
        return True

    def _wait(self) -> None:
        if self._closed():
            raise Interrupted
        time.sleep(POLL_SECONDS)
