"""A store: a folder of runs, and of the tables that they share."""

import difflib
import json
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from evoalloc_core.base.errors import BadInput
from storage import files
from storage.lock import ALIVE, WRITER, RunBusy, RunLock, is_locked
from storage.manifest import MANIFEST

if TYPE_CHECKING:
    from storage.writer import RunWriter

__all__ = ["FORMAT", "RunBusy", "Store"]

FORMAT = 2
_RUN_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")


class Store:
    """Finds, creates and deletes runs. Nothing is written until a run is created."""

    def __init__(self, root: Path) -> None:
        self.root = _absolute(root)
        self.tables = self.root / "tables"
        self._runs = self.root / "runs"
        self._check_format()

    @classmethod
    def locate(cls, flag: Path | None = None) -> "Store":
        """The store named by `--store`, else by `EVOALLOC_STORE`, else `~/.evoalloc`."""
        return cls(flag or _default_root())

    @property
    def is_default(self) -> bool:
        """Whether a command finds this store without `--store`."""
        return _absolute(_default_root()) == self.root

    def run_ids(self) -> list[str]:
        with self._usable("read"):
            names = sorted(path.name for path in self._runs.iterdir()) if self._runs.is_dir() else []
        return [name for name in names if _RUN_ID.fullmatch(name) and self.exists(name)]

    def run_folder(self, run_id: str) -> Path:
        if not _RUN_ID.fullmatch(run_id):
            raise BadInput(
                f"{run_id!r} cannot be a run id. Use up to 100 letters, digits, dots, dashes and "
                "underscores, starting with a letter or a digit."
            )
        return self._runs / run_id

    def exists(self, run_id: str) -> bool:
        """A run exists from its first commit."""
        with self._usable("read"):
            return (self.run_folder(run_id) / MANIFEST).is_file()

    def is_running(self, run_id: str) -> bool:
        with self._usable("read"):
            return is_locked(self.run_folder(run_id))

    def require(self, run_id: str) -> None:
        """Raise `BadInput` unless the run exists."""
        if self.exists(run_id):
            return
        known = self.run_ids()
        close = [name for name in known if name.startswith(run_id)]
        if close := close or difflib.get_close_matches(run_id, known):
            hint = f"Did you mean {' or '.join(close[:3])}?"
        elif known:
            hint = "`evoalloc runs` lists its runs."
        else:
            hint = "It has no runs; `--store` names another store."
        raise BadInput(f"There is no run {run_id} in {self.root}. {hint}")

    def create(self, run_id: str) -> "RunWriter":
        """Begin a run, clearing whatever a crash left under its id."""
        folder = self.run_folder(run_id)
        with self._usable("write to"), ExitStack() as on_failure:
            if not self._check_format():
                self.mark_format()
            lock = RunLock(folder)
            on_failure.callback(lock.release)
            if self.exists(run_id):
                raise BadInput(
                    f"Run {run_id} exists already. Continue it with `evoalloc resume {run_id}`, "
                    "or choose another id."
                )
            self._clear(run_id)
            writer = self._writer(run_id, lock)
            on_failure.pop_all()
        return writer

    def open(self, run_id: str) -> "RunWriter":
        """Continue a run from its last commit."""
        self.require(run_id)
        with self._usable("write to"), ExitStack() as on_failure:
            lock = RunLock(self.run_folder(run_id))
            on_failure.callback(lock.release)
            self.require(run_id)  # it may have been deleted before we had the lock
            writer = self._writer(run_id, lock)
            on_failure.pop_all()
        return writer

    def delete(self, run_id: str) -> None:
        """Remove a run, or finish a removal that was cut short."""
        folder = self.run_folder(run_id)
        with self._usable("write to"), ExitStack() as stack:
            if not folder.is_dir():
                self.require(run_id)
            stack.callback(RunLock(folder).release)
            files.remove(folder / MANIFEST)  # from here on the run is gone, whatever becomes of us
            self._clear(run_id)
            files.remove(folder / ALIVE)
            files.remove(folder / WRITER)
            with suppress(OSError):  # a new run may have moved in
                folder.rmdir()

    def _writer(self, run_id: str, lock: RunLock) -> "RunWriter":
        from storage.writer import RunWriter  # readers are spared the import of pyarrow

        return RunWriter(self.run_folder(run_id), self.tables, lock)

    def _clear(self, run_id: str) -> None:
        for path in [*self.tables.glob(f"*/{run_id}"), *self.run_folder(run_id).iterdir()]:
            if path.parent.parent == self.tables or path.name not in (WRITER, ALIVE):
                files.remove(path)

    def mark_format(self) -> None:
        """Call this before a run's first commit, so that an earlier release refuses what it would misread."""
        if self._check_format() < FORMAT:
            files.make_folder(self.root)
            files.write_atomic(self.root / "format.json", json.dumps({"version": FORMAT}).encode())

    def _check_format(self) -> int:
        """The store's format, or 0 if there is no store yet."""
        marker = self.root / "format.json"
        with self._usable("use"):
            try:
                version = int(json.loads(marker.read_bytes())["version"])
            except FileNotFoundError:
                # Creating a run clears its folder, so another tool's `runs` must never pass for ours.
                if self._runs.exists() and not marker.exists():
                    raise BadInput(
                        f"{self.root} has a `runs` folder but no format.json, so it is not a store. "
                        "Give `--store` a folder of its own."
                    ) from None
                return 0
            except (ValueError, KeyError, TypeError):
                raise BadInput(
                    f"{marker} is damaged, or not EvoAlloc's. Restore it, or give `--store` another folder."
                ) from None
        if version > FORMAT:
            raise BadInput(
                f"The store {self.root} has format {version}, and this EvoAlloc reads up to {FORMAT}. "
                "Upgrade EvoAlloc, or give `--store` another folder."
            )
        return version

    @contextmanager
    def _usable(self, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            in_the_way = isinstance(error, NotADirectoryError | FileExistsError)
            cause = "a file is where a folder should be" if in_the_way else error.strerror
            raise BadInput(
                f"Cannot {verb} the store {self.root}: {cause}. Fix that, or give `--store` another folder."
            ) from error


def _absolute(path: Path) -> Path:
    # pathlib's versions raise RuntimeError for an unknown user and for a loop of links.
    return Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111


def _default_root() -> Path:
    return Path(os.environ.get("EVOALLOC_STORE") or "~/.evoalloc")
