"""One run's part of a table, as numbered Parquet chunks of which only the last still changes."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import pyarrow as pa

from storage import files
from storage.codec import from_parquet, to_parquet
from storage.damage import damaged
from storage.manifest import CHUNKS, SCRATCH, Extent

CHUNK_BYTES = 4 << 20
"""A chunk is closed by the commit that takes it past this size in memory.

Larger ones make each commit dearer, and smaller ones each query.
"""

KEYED_CHUNK_ROWS = 256
HEADER = "0-columns.parquet"

Chunk = Callable[[], pa.Table]
"""Reads one chunk's rows."""


def chunk_path(folder: Path, number: int) -> Path:
    return folder / f"{number:06}.parquet"


def write_header(folder: Path, scratch: Path, schema: pa.Schema) -> None:
    """A file with no rows, which sorts before the chunks and never changes.

    DuckDB plans a query on the first file of a glob, and fails if that file is replaced before the scan.
    The header also gives a table without rows a file, as a glob that matches nothing is an error.
    """
    if from_parquet(folder / HEADER) is None:
        files.write_atomic(folder / HEADER, to_parquet(schema.empty_table()), scratch=scratch)


class Log:
    """A table's rows, in order of arrival. Rows that were never committed last until the next `write`."""

    def __init__(self, folder: Path, run_folder: Path, schema: pa.Schema, extent: Extent) -> None:
        self.extent = extent
        self._folder, self._run_folder, self._empty = folder, run_folder, schema.empty_table()
        self._scratch = run_folder / SCRATCH
        path = chunk_path(folder, extent.chunk)
        found = self._read(path, extent.rows) if extent.rows or path.exists() else None
        self._open = self._empty if found is None else found.slice(0, extent.rows)
        self.uncommitted = self._empty if found is None else found.slice(extent.rows)
        """The rows past the extent, until the next `write`."""

    def write(self, rows: pa.Table | None) -> None:
        """Put `rows` after the extent, and move it past them."""
        if rows is None and not len(self.uncommitted):
            return
        if rows is not None:
            self._open = pa.concat_tables([self._open, rows], promote_options="default").combine_chunks()
        number = self.extent.chunk
        files.write_atomic(chunk_path(self._folder, number), to_parquet(self._open), scratch=self._scratch)
        if self._open.get_total_buffer_size() >= CHUNK_BYTES:
            number, self._open = number + 1, self._empty
        self.extent, self.uncommitted = Extent(number, len(self._open)), self._empty

    def chunks(self) -> list[Chunk]:
        """The rows that are now within the extent."""
        closed = [partial(self._read, chunk_path(self._folder, n)) for n in range(self.extent.chunk)]
        return [*closed, self._open.slice]

    def _read(self, path: Path, at_least: int = 0) -> pa.Table:
        table = from_parquet(path)
        if table is None or len(table) < at_least:
            raise damaged(self._run_folder, path, "has lost committed rows")
        return table


class KeyedLog(Log):
    """A private log of versions, shown as a table of each key's latest.

    Replacing a row in place would destroy the committed version before the commit that supersedes it.
    """

    def __init__(
        self, folder: Path, run_folder: Path, schema: pa.Schema, extent: Extent, *, shown: Path, key: str
    ) -> None:
        super().__init__(folder, run_folder, schema, extent)
        self._shown, self._key = shown, key
        self._pages: dict[Path, pa.Table] = {}

    def write(self, rows: pa.Table | None) -> None:
        super().write(rows)
        if rows is None and self._pages:
            return
        latest = self._latest()
        # A key keeps its place, so no row ever moves between chunks. Spare chunks are emptied, not removed.
        needed = max(-(-len(latest) // KEYED_CHUNK_ROWS), len(list(self._shown.glob(CHUNKS))))
        for number in range(needed):
            path, page = (
                chunk_path(self._shown, number),
                latest.slice(number * KEYED_CHUNK_ROWS, KEYED_CHUNK_ROWS),
            )
            if path not in self._pages or not page.equals(self._pages[path]):
                files.write_atomic(path, to_parquet(page), scratch=self._scratch)
                self._pages[path] = page

    def chunks(self) -> list[Chunk]:
        return [self._latest().slice]

    def _latest(self) -> pa.Table:
        versions = pa.concat_tables([chunk() for chunk in super().chunks()], promote_options="default")
        latest = {key: position for position, key in enumerate(versions[self._key].to_pylist())}
        return versions.take(pa.array(list(latest.values()), pa.int64()))
