"""SQL over a store. Nothing here changes it, or imports more than DuckDB."""

import re
import weakref
from collections.abc import Collection, Sequence
from dataclasses import astuple, dataclass
from typing import Any

import duckdb

from evoalloc_core.base.errors import BadInput
from evoalloc_core.records.tables import Steering
from storage import guard
from storage.duck import literals, open_database, read_parquet
from storage.inbox import Inbox
from storage.inspection import QUICK, SEALS, THOROUGH, Effort, Inspection
from storage.schema import TABLES, table_columns
from storage.snapshot import Snapshot
from storage.store import Store
from storage.views import VIEWS

NAMES = (*TABLES, *VIEWS)

_CATALOGUE = re.compile(r"\b(show|describe|information_schema|sqlite_\w+|duckdb_\w+|pg_\w+)\b", re.I)
_NOT_DAMAGE = (
    *(duckdb.ParserException, duckdb.BinderException, duckdb.ConversionException),
    *(duckdb.InterruptException, duckdb.OutOfMemoryException, OverflowError),
)


class _Failed(BadInput):
    """DuckDB failed in a way that a damaged chunk could explain as well as the query."""


@dataclass(frozen=True)
class QueryResult:
    """What a query gave."""

    columns: list[str]
    rows: list[tuple[Any, ...]]

    def records(self) -> list[dict[str, Any]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]


def connect(
    store: Store, *, run_id: str | None = None, names: Collection[str] = NAMES
) -> duckdb.DuckDBPyConnection:
    """An in-memory database with the tables and views as of now. Damage is met as in `select`."""
    try:
        return _connect(store, run_id, None, names, QUICK if run_id is None else THOROUGH)[0]
    except _Failed:
        return _connect(store, run_id, None, names, THOROUGH)[0]


def select(
    store: Store, sql: str, *, run_id: str | None = None, among: Sequence[str] | None = None
) -> QueryResult:
    """Answer one query that reads the store's tables, and can neither change nor reach anything else.

    It sees every run, or those `among` some, less any that is damaged in a table that it reads: of those
    the user is warned. With `run_id` it sees that run alone, and such damage raises `Damaged`.
    """
    # Defining a view opens its files, so a query gets only those that it could mean.
    mentioned = set(re.findall(r"\w+", sql.lower())).intersection(NAMES)
    names = mentioned if mentioned and not _CATALOGUE.search(sql) else NAMES
    try:
        return _answer(sql, *_connect(store, run_id, among, names, SEALS if run_id or among else QUICK))
    except _Failed:
        return _answer(sql, *_connect(store, run_id, among, names, THOROUGH))


def warn_of_damage(store: Store) -> None:
    """Look over every table of every run, as a query would."""
    found = Inspection(map(store.run_folder, store.run_ids()), TABLES.keys() - {"runs"}, QUICK)
    for run_id, error in found.damage.items():
        if store.exists(run_id):
            store.warn(str(error))


def _answer(sql: str, database: duckdb.DuckDBPyConnection, snapshot: Snapshot) -> QueryResult:
    with database:
        guard.confine(database, snapshot.folders)
        try:
            guard.check(database, sql)
            return _fetch(database.sql(sql))
        except duckdb.PermissionException as error:
            raise BadInput(f"A query can read only the store's tables. {_first_line(error)}") from error
        except duckdb.CatalogException as error:
            raise BadInput(f"{_first_line(error)}\nTables and views: {', '.join(NAMES)}.") from error
        except _NOT_DAMAGE as error:
            raise BadInput(str(error)) from error
        except (duckdb.Error, UnicodeDecodeError) as error:  # its message may quote the damaged bytes
            raise _Failed(str(error)) from error


def _snapshot(
    store: Store, run_id: str | None, among: Sequence[str] | None, tables: Collection[str], effort: Effort
) -> Snapshot:
    """Of the runs whose rows can be trusted."""
    if run_id is not None:
        store.require(run_id)
    run_ids = [run_id] if run_id else store.run_ids() if among is None else list(filter(store.exists, among))
    found = Inspection(map(store.run_folder, run_ids), tables, effort)
    if run_id in found.damage:
        store.require(run_id)  # it may have been deleted meanwhile
        raise found.damage[run_id]
    for name, error in (found.unchecked | found.damage).items():
        if store.exists(name):
            fate = "leaves the run out" if name in found.damage else "has its rows, but some may be lost"
            store.warn(f"{error} This answer {fate}.")
    return Snapshot(store, [name for name in run_ids if name not in found.damage], tables, found.chunks)


def _connect(
    store: Store, run_id: str | None, among: Sequence[str] | None, names: Collection[str], effort: Effort
) -> tuple[duckdb.DuckDBPyConnection, Snapshot]:
    views = {name: view for name, view in VIEWS.items() if name in names}
    tables = {*names, *(table for view in views.values() for table in view.tables)} & TABLES.keys()
    # Before the tables are read: a request leaves its inbox only once it is in them.
    waiting = _inboxes(store, run_id) if "steering" in tables else {}
    snapshot, database = _snapshot(store, run_id, among, tables, effort), open_database()
    weakref.finalize(database, snapshot.discard)
    for table, paths in snapshot.files.items():
        rows = f"FROM {read_parquet(paths, table_columns(TABLES[table]))}" if paths else _empty(table)
        if table == "runs":
            died = f"status = 'running' AND run_id IN {literals(snapshot.idle)}::VARCHAR[]"
            rows = f"SELECT * REPLACE (if({died}, 'interrupted', status) AS status) FROM ({rows})"
        if table == "steering":
            rows = _with_waiting(
                database, rows, [(r, each) for r in snapshot.run_ids for each in waiting.get(r, ())]
            )
        try:
            database.execute(f"CREATE VIEW {table} AS {rows}")
        except (duckdb.Error, UnicodeDecodeError) as error:
            raise _Failed(f"Cannot read the table {table} in {store.tables}. {_first_line(error)}") from error
    for name, view in views.items():
        database.execute(f"CREATE VIEW {name} AS {view.sql}")
    return database, snapshot


def _inboxes(store: Store, run_id: str | None) -> dict[str, list[Steering]]:
    return {name: Inbox(store.run_folder(name)).read() for name in ([run_id] if run_id else store.run_ids())}


def _with_waiting(
    database: duckdb.DuckDBPyConnection, rows: str, waiting: Sequence[tuple[str, Steering]]
) -> str:
    """SQL for the rows of `steering`, and for the requests that are not among them yet."""
    if not waiting:
        return rows
    database.execute(f"CREATE SCHEMA inbox; CREATE TABLE inbox.requests AS {_empty('steering')}")
    values = [[run_id, *astuple(request), request.requested_at] for run_id, request in waiting]
    database.executemany(f"INSERT INTO inbox.requests VALUES ({', '.join('?' * len(values[0]))})", values)
    return f"({rows}) UNION ALL (FROM inbox.requests ANTI JOIN ({rows}) USING (run_id, request_id))"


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
