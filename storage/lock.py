"""One writer for each run, by locks that the OS drops when their process dies.

Writers compete for one file and readers probe another, so a probe never looks like a second writer.
"""

import fcntl
import os
from contextlib import suppress
from io import FileIO
from pathlib import Path
from weakref import WeakSet

from evoalloc_core.base.errors import BadInput
from storage import files

WRITER, ALIVE = "writer.lock", "alive.lock"

_open_locks: WeakSet[FileIO] = WeakSet()


class RunBusy(BadInput):
    """Another writer has the run."""


class RunLock:
    """The right to change a run, from construction until `release`."""

    def __init__(self, folder: Path) -> None:
        self._held = [_claim(folder)]
        try:
            self._held.append(_open(folder / ALIVE))
            fcntl.flock(self._held[-1], fcntl.LOCK_EX)  # a probe holds it for microseconds
        except BaseException:
            self.release()
            raise

    def release(self) -> None:
        while self._held:
            with self._held.pop() as file, suppress(ValueError):  # closed already, in a forked child
                fcntl.flock(file, fcntl.LOCK_UN)


def is_locked(folder: Path) -> bool:
    """Whether a living process is writing the run in `folder`."""
    try:
        with (folder / ALIVE).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            fcntl.flock(file, fcntl.LOCK_UN)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def _claim(folder: Path) -> FileIO:
    while True:
        files.make_folder(folder)
        file = _open(folder / WRITER)
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            raise RunBusy(
                f"Run {folder.name} is in use by another process. Wait for it to end, or stop it first."
            ) from None
        if os.fstat(file.fileno()).st_nlink:
            return file
        file.close()  # the run was deleted meanwhile, and this lock guards nothing


def _open(path: Path) -> FileIO:
    file = FileIO(path, "a")
    _open_locks.add(file)
    return file


def _close_inherited() -> None:
    """A forked child shares its parent's locks, and would keep a dead run looking alive."""
    for file in list(_open_locks):
        file.close()


os.register_at_fork(after_in_child=_close_inherited)
