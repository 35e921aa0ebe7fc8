"""SQL over a store. Nothing here changes it, or imports more than DuckDB."""

import re
import weakref
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import duckdb

from evoalloc_core.base.errors import BadInput, EvoAllocError
from storage import guard
from storage.duck import literals, open_database, read_parquet
from storage.schema import TABLES, table_columns
from storage.snapshot import Snapshot
from storage.store import Store
from storage.views import VIEWS

NAMES = (*TABLES, *VIEWS)

_CATALOGUE = re.compile(r"\b(show|describe|information_schema|sqlite_\w+|duckdb_\w+|pg_\w+)\b", re.I)


@dataclass(frozen=True)
class QueryResult:
    """What a query gave."""

    columns: list[str]
    rows: list[tuple[Any, ...]]

    def records(self) -> list[dict[str, Any]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]


def connect(store: Store, *, run_id: str | None = None) -> duckdb.DuckDBPyConnection:
    """An in-memory database with every table and view as of now, for all runs or for one."""
    return _connect(store, run_id, NAMES)[0]


def select(store: Store, sql: str, *, run_id: str | None = None) -> QueryResult:
    """Answer one query that reads the store's tables, and can neither change nor reach anything else."""
    # Defining a view opens its files, so a query gets only those that it could mean.
    mentioned = set(re.findall(r"\w+", sql.lower())).intersection(NAMES)
    names = mentioned if mentioned and not _CATALOGUE.search(sql) else NAMES
    database, snapshot = _connect(store, run_id, names)
    with database:
        guard.confine(database, snapshot.folders)
        try:
            guard.check(database, sql)
            return _fetch(database.sql(sql))
        except duckdb.PermissionException as error:
            raise BadInput(f"A query can read only the store's tables. {_first_line(error)}") from error
        except duckdb.CatalogException as error:
            raise BadInput(f"{_first_line(error)}\nTables and views: {', '.join(NAMES)}.") from error
        except (duckdb.Error, OverflowError) as error:
            raise BadInput(str(error)) from error


def _connect(
    store: Store, run_id: str | None, names: Collection[str]
) -> tuple[duckdb.DuckDBPyConnection, Snapshot]:
    if run_id is not None:
        store.require(run_id)
    views = {name: view for name, view in VIEWS.items() if name in names}
    tables = {*names, *(table for view in views.values() for table in view.tables)} & TABLES.keys()
    database = open_database()
    snapshot = Snapshot(store, store.run_ids() if run_id is None else [run_id], tables)
    weakref.finalize(database, snapshot.discard)
    for table, paths in snapshot.files.items():
        rows = f"FROM {read_parquet(paths, table_columns(TABLES[table]))}" if paths else _empty(table)
        if table == "runs":
            died = f"status = 'running' AND run_id IN {literals(snapshot.idle)}::VARCHAR[]"
            rows = f"SELECT * REPLACE (if({died}, 'interrupted', status) AS status) FROM ({rows})"
        try:
            database.execute(f"CREATE VIEW {table} AS {rows}")
        except duckdb.Error as error:
            raise EvoAllocError(
                f"Cannot read the table {table}. Restore the file, or delete its run. {_first_line(error)}"
            ) from error
    for name, view in views.items():
        database.execute(f"CREATE VIEW {name} AS {view.sql}")
    return database, snapshot


def _fetch(relation: duckdb.DuckDBPyRelation) -> QueryResult:
    columns: list[str] = []
    for name in relation.columns:
        while name in columns:
            name += "_"
        columns.append(name)
    # Python needs pytz to take a time with a zone from DuckDB; the database's zone is UTC.
    plain = [str(kind).replace("TIMESTAMP WITH TIME ZONE", "TIMESTAMP") for kind in relation.types]
    if plain != [str(kind) for kind in relation.types]:
        relation = relation.project(", ".join(f"#{n}::{kind}" for n, kind in enumerate(plain, 1)))
    return QueryResult(columns, relation.fetchall())


def _empty(table: str) -> str:
    columns = (f'NULL::{column.sql_type} AS "{column.name}"' for column in table_columns(TABLES[table]))
    return f"SELECT {', '.join(columns)} LIMIT 0"


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
