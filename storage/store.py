"""A store: a folder of runs, and of the tables that they share."""

import difflib
import json
import os
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from evoalloc_core.base.errors import BadInput
from evoalloc_core.base.text import plain
from storage import files
from storage.damage import unparsable
from storage.inspection import DERIVED, THOROUGH, Inspection, listing
from storage.lock import ALIVE, WRITER, RunBusy, RunLock, is_locked
from storage.manifest import CHUNKS, MANIFEST, PENDING, VERSIONS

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
        self._warned: set[str] = set()
        self._check_format()

    @classmethod
    def locate(cls, flag: Path | None = None) -> "Store":
        """The store named by `--store`, else by `EVOALLOC_STORE`, else `~/.evoalloc`."""
        return cls(flag or _default_root())

    @property
    def is_default(self) -> bool:
        """Whether a command finds this store without `--store`."""
        return _absolute(_default_root()) == self.root

    @property
    def flag(self) -> str:
        """What a command must end with to find this store. It may be empty."""
        return "" if self.is_default else f" --store {shlex.quote(str(self.root))}"

    def command(self, name: str, run_id: str) -> str:
        """A command about a run, as a message quotes it."""
        return f"`evoalloc {name} {run_id}{self.flag}`"

    def run_ids(self) -> list[str]:
        with self.usable("read"):
            names = sorted({*listing(self._runs), *listing(self.tables / "runs")})
        return [name for name in names if _RUN_ID.fullmatch(name) and self.exists(name)]

    def run_folder(self, run_id: str) -> Path:
        if not _RUN_ID.fullmatch(run_id):
            raise BadInput(
                f"{run_id!r} cannot be a run id. Use up to 100 letters, digits, dots, dashes and "
                "underscores, starting with a letter or a digit."
            )
        return self._runs / run_id

    def exists(self, run_id: str) -> bool:
        """A run exists from its first commit until its deletion, even if it has lost its manifest."""
        folder = self.run_folder(run_id)
        with self.usable("read"):
            return (folder / MANIFEST).is_file() or (
                not (folder / PENDING).exists() and any(self.tables.glob(f"*/{run_id}/{CHUNKS}"))
            )

    def is_running(self, run_id: str) -> bool:
        with self.usable("read"):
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

    def require_resumable(self, run_id: str) -> None:
        """Raise `Damaged` unless the run's manifest and committed rows are as they were written."""
        from storage.schema import TABLES  # `--help` is spared the records

        with self.usable("read"):
            Inspection([self.run_folder(run_id)], {*TABLES, VERSIONS} - {*DERIVED}, THOROUGH).require_intact()

    def warn(self, text: str) -> None:
        """Tell of damage that stops nothing, once. It goes to stderr, so that piped output stays clean."""
        if text not in self._warned:
            self._warned.add(text)
            print(f"Warning: {plain(text)}", file=sys.stderr)

    def create(self, run_id: str) -> "RunWriter":
        """Begin a run, clearing whatever a crash left under its id."""
        folder = self.run_folder(run_id)
        with self.usable("write to"), ExitStack() as on_failure:
            if not self._check_format():
                self.mark_format()
            lock = RunLock(folder)
            on_failure.callback(lock.release)
            if self.exists(run_id):
                raise BadInput(
                    f"Run {run_id} exists already. Continue it with `evoalloc resume {run_id}`, "
                    "or choose another id."
                )
            files.write_atomic(folder / PENDING, b"")
            self._clear(run_id)
            writer = self._writer(run_id, lock)
            on_failure.pop_all()
        return writer

    def open(self, run_id: str) -> "RunWriter":
        """Continue a run from its last commit."""
        self.require(run_id)
        with self.usable("write to"), ExitStack() as on_failure:
            lock = RunLock(self.run_folder(run_id))
            on_failure.callback(lock.release)
            self.require(run_id)  # it may have been deleted before we had the lock
            self.require_resumable(run_id)
            writer = self._writer(run_id, lock)
            on_failure.pop_all()
        return writer

    def delete(self, run_id: str) -> None:
        """Remove a run, or finish a removal that was cut short."""
        folder = self.run_folder(run_id)
        with self.usable("write to"), ExitStack() as stack:
            if not folder.is_dir():
                self.require(run_id)
            stack.callback(RunLock(folder).release)
            (folder / PENDING).touch()  # empty, as the disk may be full
            files.remove(folder / MANIFEST)  # from here on the run is gone, whatever becomes of us
            self._clear(run_id)
            for name in (PENDING, ALIVE, WRITER):
                files.remove(folder / name)
            with suppress(OSError):  # a new run may have moved in
                folder.rmdir()

    def _writer(self, run_id: str, lock: RunLock) -> "RunWriter":
        from storage.writer import RunWriter  # readers are spared the import of pyarrow

        return RunWriter(self.run_folder(run_id), self.tables, lock)

    def _clear(self, run_id: str) -> None:
        for path in [*self.tables.glob(f"*/{run_id}"), *self.run_folder(run_id).iterdir()]:
            if path.parent.parent == self.tables or path.name not in (PENDING, WRITER, ALIVE):
                files.remove(path)

    def mark_format(self) -> None:
        """Call this before a run's first commit, so that an earlier release refuses what it would misread."""
        if self._check_format() < FORMAT:
            files.make_folder(self.root)
            files.write_atomic(self.root / "format.json", json.dumps({"version": FORMAT}).encode())

    def _check_format(self) -> int:
        """The store's format, or 0 if there is no store yet."""
        marker = self.root / "format.json"
        with self.usable("use"):
            try:
                version = int(json.loads(data := marker.read_bytes())["version"])
            except FileNotFoundError:
                if not self._runs.exists() or marker.exists():
                    return 0
                return self._assume_format(marker, "is missing")
            except (ValueError, KeyError, TypeError):
                return self._assume_format(marker, unparsable(data))
        if version > FORMAT:
            raise BadInput(
                f"The store {self.root} has format {version}, and this EvoAlloc reads up to {FORMAT}. "
                "Upgrade EvoAlloc, or give `--store` another folder."
            )
        return version

    def _assume_format(self, marker: Path, flaw: str) -> int:
        """Creating a run clears its folder, so another tool's `runs` must never pass for ours."""
        if not any((self.tables / "runs").glob(f"*/{CHUNKS}")):
            raise BadInput(
                f"{self.root} is not a store, or is a damaged one with no runs: its {marker.name} {flaw}. "
                "Give `--store` a folder of its own."
            )
        cure = f"echo '{json.dumps({'version': FORMAT})}' > {shlex.quote(str(marker))}"
        self.warn(
            f"The store is damaged: {marker} {flaw}. Its runs are read as format {FORMAT}. "
            f"Unless a later EvoAlloc has written to it, mend it with: {cure}"
        )
        return FORMAT

    @contextmanager
    def usable(self, verb: str) -> Iterator[None]:
        """Explains an `OSError`, as a failure to do `verb` to the store."""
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
