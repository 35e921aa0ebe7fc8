"""The `CaseSource` that consolidation uses: DuckDB over a run's episodes."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb

from evoalloc_core.base.errors import EvoAllocError
from evoalloc_core.records.tables import Case
from storage.chunks import chunk_path
from storage.codec import decode, encodable, encode
from storage.duck import open_database, read_parquet
from storage.manifest import Extent
from storage.schema import table_columns
from storage.views.spending import USERS_OWN

_COLUMNS = table_columns(Case)
_NEWEST = "generation DESC, slot DESC"


class Engine:
    """One database for all of a run's queries, opened by the first."""

    def __init__(self, mutex: threading.RLock) -> None:
        self._mutex = mutex
        self._database: duckdb.DuckDBPyConnection | None = None

    @contextmanager
    def cursor(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """Holds the writer's mutex, so that no chunk is replaced under a query."""
        with self._mutex:
            if self._database is None:
                self._database = open_database().execute("SET threads = 1")  # the cores are the evaluators'
            with self._database.cursor() as cursor:
                yield cursor

    def close(self) -> None:
        with self._mutex:
            if self._database is not None:
                self._database.close()
                self._database = None


@dataclass(frozen=True)
class StoredCases:
    """The cases committed up to `extent`, and some that are not yet committed. It never changes."""

    engine: Engine
    folder: Path
    extent: Extent
    pending: tuple[Case, ...]

    def recent(self, limit: int, *, known: bool = False) -> list[Case]:
        where = "outcome IS NOT NULL" if known else "true"
        return self._latest(limit, where)

    def find(self, candidate_ids: Sequence[str]) -> list[Case]:
        ids = list({encodable(candidate_id) for candidate_id in candidate_ids})
        return self._latest(len(ids), "candidate_id IN $ids::VARCHAR[]", ids=ids)

    def _latest(self, limit: int, where: str, **parameters: object) -> list[Case]:
        """Reads no further back than it must, so that the cost does not grow with the run."""
        select, closed = f"FROM cases WHERE {where} ORDER BY {_NEWEST} LIMIT {limit:d}", 0
        while len(found := self._query(select, closed, parameters)) < limit and closed < self.extent.chunk:
            closed = 4 * closed or 1
        return found[::-1]

    def _query(self, select: str, depth: int, parameters: dict[str, object]) -> list[Case]:
        """Over the pending cases, the open chunk, and the last `depth` closed ones."""
        numbers = range(max(0, self.extent.chunk - depth), self.extent.chunk + 1)
        *closed, last = [chunk_path(self.folder, number) for number in numbers]
        parts = ["FROM pending"]
        if closed:
            parts.append(f"FROM {read_parquet(closed, _COLUMNS)}")
        if self.extent.rows:
            parts.append(f"FROM {read_parquet([last], _COLUMNS)} WHERE file_row_number < {self.extent.rows}")
        proposed = f"cause IS DISTINCT FROM 'seed' AND NOT {USERS_OWN}"
        cases = f"FROM ({' UNION ALL BY NAME '.join(parts)}) WHERE {proposed}"
        with self.engine.cursor() as cursor:
            cursor.register("pending", encode(Case, self.pending, self.folder.name))
            try:
                found = cursor.sql(f"WITH cases AS ({cases}) {select}", params=parameters).to_arrow_table()
            except duckdb.Error as error:  # damaged since the run was opened, which a resume will explain
                raise EvoAllocError(f"Cannot read the run's cases in {self.folder}: {error}") from error
        return decode(Case, found)
