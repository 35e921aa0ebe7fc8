"""A dictionary that keeps its older values on disk, so that a long run's memory stays bounded."""

import pickle
import sqlite3
import threading
import weakref
from collections import OrderedDict
from collections.abc import Iterator, MutableMapping
from functools import cached_property
from typing import TypeVar

from evoalloc_core.base.errors import EvoAllocError

V = TypeVar("V")


class Shelf(MutableMapping[str, V]):
    """Holds in memory the `kept` values that were last used. Safe to use from many threads.

    The others are pickled into a temporary file that has no name, and so ends with the process. A value that
    comes back from there is a copy, so values must not change, and are not to be compared with `is`.
    """

    def __init__(self, kept: int) -> None:
        self._kept, self._lock = kept, threading.Lock()
        self._held: OrderedDict[str, V] = OrderedDict()
        self._rows: dict[str, int | None] = {}
        """For each key, where the file has its value, if it does."""

    def __getitem__(self, key: str) -> V:
        with self._lock:
            if key in self._held:
                self._held.move_to_end(key)
                return self._held[key]
            (data,) = self._execute("SELECT value FROM shelf WHERE rowid = ?", self._rows[key]).fetchone()
            value: V = pickle.loads(data)
            self._hold(key, value)
            return value

    def __setitem__(self, key: str, value: V) -> None:
        with self._lock:
            self._rows[key] = None
            self._hold(key, value)

    def __delitem__(self, key: str) -> None:
        with self._lock:
            del self._rows[key]
            self._held.pop(key, None)

    def __contains__(self, key: object) -> bool:
        return key in self._rows

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._rows))

    def __len__(self) -> int:
        return len(self._rows)

    def _hold(self, key: str, value: V) -> None:
        self._held[key] = value
        self._held.move_to_end(key)
        if len(self._held) > self._kept:
            oldest = next(iter(self._held))
            if self._rows[oldest] is None:
                data = pickle.dumps(self._held[oldest], pickle.HIGHEST_PROTOCOL)
                self._rows[oldest] = self._execute("INSERT INTO shelf VALUES (?)", data).lastrowid
            del self._held[oldest]

    def _execute(self, statement: str, parameter: object) -> sqlite3.Cursor:
        try:
            return self._file.execute(statement, (parameter,))
        except sqlite3.Error as error:
            raise EvoAllocError(
                f"Cannot keep the run's older candidates in a temporary file: {error}. Make room in "
                "/var/tmp, or set TMPDIR to a folder that has some, and resume the run."
            ) from error

    @cached_property
    def _file(self) -> sqlite3.Connection:
        """Given no name, SQLite makes a private file, which it never syncs."""
        database = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        weakref.finalize(self, database.close).atexit = False
        database.execute("CREATE TABLE shelf (value BLOB)")
        return database
