"""Keeping the cost and memory of a server on SQLite flat as its database grows."""

import re
import sqlite3
from contextlib import closing

SQLITE_BYTES = 48 << 20
_ROW_VALUES = re.compile(r"(?<=\) IN )\(VALUES (?:\([^()']*\)(?:, )?)+\)")


def keep_flat() -> None:
    """Inside the server's process."""
    from sqlalchemy import Engine, event

    @event.listens_for(Engine, "before_cursor_execute", retval=True, named=True)
    def use_indexes(statement: str, parameters: object, **_: object) -> tuple[str, object]:
        return indexable(statement), parameters

    # Prefect lets each of its connections cache 80 MB. This limit is on all of the process's together.
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"PRAGMA soft_heap_limit = {SQLITE_BYTES}")


def indexable(statement: str) -> str:
    """The same query, in a form for which SQLite uses an index.

    For `(a, b) IN (VALUES ...)` it reads the whole table. Prefect looks up each batch of task runs so, twice.
    """
    return _ROW_VALUES.sub(r"(SELECT * FROM \g<0>)", statement) if " IN (VALUES " in statement else statement
