"""The commit protocol: chunks first, then the run's row, then the manifest that makes them count."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, TypeVar

from evoalloc_core.allocation.cases import CaseSource
from evoalloc_core.base.errors import Interrupted
from evoalloc_core.base.journal import Journal
from evoalloc_core.records.tables import Case, Row, Run, Strategy
from storage import files
from storage.cases import Engine, StoredCases
from storage.chunks import Chunk, KeyedLog, Log, chunk_path, write_header
from storage.codec import arrow_schema, decode, encode, from_parquet, to_parquet
from storage.journal import Journals
from storage.lock import RunLock
from storage.manifest import PENDING, SCRATCH, VERSIONS, Extent, Manifest
from storage.schema import TABLE_OF

R = TypeVar("R", bound=Row)


@dataclass(frozen=True)
class _Committed:
    manifest: Manifest
    logs: dict[type, Log]


class RunWriter:
    """The one writer of a run, from `Store.create` or `Store.open`. Safe to use from many threads."""

    def __init__(self, folder: Path, tables: Path, lock: RunLock) -> None:
        self.run_id, self.folder, self.store_root = folder.name, folder, tables.parent
        self._tables, self._lock, self._scratch = tables, lock, folder / SCRATCH
        self._journals = Journals(folder / "journals")
        self._mutex = threading.RLock()
        self._engine = Engine(self._mutex)
        self._closed = self._has_headers = False
        self._cache: _Committed | None = None
        files.remove(self._scratch)
        self._committed()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Give up the run. A thread that still tries to write gets `Interrupted`."""
        with self._mutex:
            self._closed = True
            self._journals.close()
            self._engine.close()
            self._lock.release()

    @property
    def state(self) -> str | None:
        """The text given to the last commit."""
        with self._mutex:
            return (self._cache.manifest if self._cache else Manifest.load(self.folder)).state

    def journal(self, name: str) -> Journal:
        with self._mutex:
            return self._journals.get(name, self._committed().manifest.commits)

    def journal_names(self) -> list[str]:
        """The journals that hold results which no commit has dropped yet."""
        with self._mutex:
            self._committed()
            return self._journals.names()

    def damaged_journals(self) -> list[Path]:
        """The files of those that have lost entries."""
        with self._mutex:
            commits = self._committed().manifest.commits
            journals = (self._journals.get(name, commits) for name in self._journals.names())
            return [journal.path for journal in journals if journal.damaged]

    def commit(self, rows: Sequence[Row], run: Run, state: str, *, drops: Sequence[str] = ()) -> None:
        """Add the rows, replace the run's row and state, and drop the journals: all of it, or none."""
        with self._mutex:
            last = self._write(rows, run)
            extents = {TABLE_OF[record]: log.extent for record, log in last.logs.items()}
            commits, settled = last.manifest.commits + 1, self._journals.files_of(drops)
            manifest = replace(last.manifest, commits=commits, state=state, extents=extents, settled=settled)
            manifest.save(self.folder, self._scratch)
            files.remove(self.folder / PENDING)
            self._journals.drop(manifest.settled)
            self._cache = _Committed(manifest, last.logs)

    def show_uncommitted(self, rows: Sequence[Row], run: Run) -> None:
        """Write an unfinished generation's rows and the run's status, until the next commit replaces them."""
        with self._mutex:
            self._write(rows, run)

    def read(self, record: type[R]) -> list[R]:
        """The committed rows of a table, in order."""
        return list(self.oldest(record))

    def oldest(self, record: type[R]) -> Iterator[R]:
        """The same, with only one chunk in memory at a time."""
        for chunk in self._chunks(record):
            yield from decode(record, chunk())

    def newest(self, record: type[R]) -> Iterator[R]:
        """The same, from the last to the first."""
        for chunk in reversed(self._chunks(record)):
            yield from reversed(decode(record, chunk()))

    def uncommitted(self, record: type[R]) -> list[R]:
        """The rows that were shown after the last commit."""
        with self._mutex:
            return decode(record, self._committed().logs[record].uncommitted)

    def status(self) -> str | None:
        """The run's, as last written. None if its row is damaged, which the next commit mends."""
        row = from_parquet(chunk_path(self._table_folder(Run), 0))
        return None if row is None else str(row["status"][0].as_py())

    def cases(self, pending: Sequence[Case] = ()) -> CaseSource:
        """The cases committed by now and the pending ones, read with DuckDB."""
        with self._mutex:
            extent = self._committed().logs[Case].extent
        return StoredCases(self._engine, self._table_folder(Case), extent, tuple(pending))

    def _chunks(self, record: type) -> list[Chunk]:
        with self._mutex:
            return self._committed().logs[record].chunks()

    def _write(self, rows: Sequence[Row], run: Run) -> _Committed:
        last = self._committed()
        grouped: dict[type, list[Row]] = defaultdict(list)
        for row in rows:
            grouped[type(row)].append(row)
        tables = {record: encode(record, group, self.run_id) for record, group in grouped.items()}
        summary = to_parquet(encode(Run, [run], self.run_id))
        # The logs now run ahead of the manifest. Unless a commit ends well, only the disk knows what counts.
        self._cache = None
        if not self._has_headers:
            for record in TABLE_OF:
                write_header(self._table_folder(record), self._scratch, arrow_schema(record))
            self._has_headers = True
        for record, log in last.logs.items():
            log.write(tables.get(record))
        files.write_atomic(chunk_path(self._table_folder(Run), 0), summary, scratch=self._scratch)
        return last

    def _committed(self) -> _Committed:
        if self._closed:
            raise Interrupted
        if self._cache is None:
            manifest = Manifest.load(self.folder)
            self._journals.drop(manifest.settled)
            logs = {record: self._log(record, manifest) for record in TABLE_OF if record is not Run}
            self._cache = _Committed(manifest, logs)
        return self._cache

    def _log(self, record: type, manifest: Manifest) -> Log:
        folder, schema = self._table_folder(record), arrow_schema(record)
        extent = manifest.extents.get(TABLE_OF[record], Extent())
        if record is Strategy:
            versions = self.folder / VERSIONS
            return KeyedLog(versions, self.folder, schema, extent, shown=folder, key="strategy_id")
        return Log(folder, self.folder, schema, extent)

    def _table_folder(self, record: type) -> Path:
        return self._tables / TABLE_OF[record] / self.run_id
