"""The files that a query reads, kept from changing while it runs.

DuckDB opens a file once to plan and again to scan, and fails if it was replaced in between. So the chunks
that a live writer may yet replace are read from copies.
"""

import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from storage.store import Store


class Snapshot:
    """Some tables of some runs, as they are now."""

    def __init__(
        self,
        store: Store,
        run_ids: Sequence[str],
        tables: Iterable[str],
        chunks: Mapping[tuple[str, str], list[str]],
    ) -> None:
        self.run_ids = run_ids
        self.folders = [store.tables]
        """Where the files are: in the store, and in a folder of copies if there are any."""
        self.idle = {run_id for run_id in run_ids if not store.is_running(run_id)}
        self.files = {
            table: [path for run_id in run_ids for path in self._stable(table, run_id, chunks[run_id, table])]
            for table in tables
        }

    def discard(self) -> None:
        for folder in self.folders[1:]:
            shutil.rmtree(folder, ignore_errors=True)

    def _stable(self, table: str, run_id: str, chunks: list[str]) -> list[str]:
        if run_id in self.idle:
            return chunks
        closed = [] if table == "strategies" else chunks[:-1]  # any strategy's status can change
        return [*closed, *(str(self._copy(Path(chunk))) for chunk in chunks[len(closed) :])]

    def _copy(self, chunk: Path) -> Path:
        with suppress(OSError):  # on a full disk the chunk itself is the best that we have
            if len(self.folders) == 1:
                self.folders.append(Path(tempfile.mkdtemp(prefix="evoalloc-query-")).resolve())
            copy = self.folders[1] / "+".join(chunk.parts[-3:])
            copy.write_bytes(chunk.read_bytes())
            return copy
        return chunk
