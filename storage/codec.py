"""Records to Arrow and Parquet, and back."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from itertools import repeat
from pathlib import Path
from typing import Any, TypeVar, cast

import pyarrow as pa
import pyarrow.parquet as pq

from storage import seal
from storage.schema import Column, record_columns, table_columns

R = TypeVar("R")

_ARROW = {
    "VARCHAR": pa.string(),
    "JSON": pa.string(),
    "BIGINT": pa.int64(),
    "DOUBLE": pa.float64(),
    "BOOLEAN": pa.bool_(),
    "TIMESTAMP": pa.timestamp("us"),
}


@cache
def arrow_schema(record: type) -> pa.Schema:
    return pa.schema(
        (column.name, pa.list_(_ARROW[column.kind]) if column.is_list else _ARROW[column.kind])
        for column in table_columns(record)
    )


def encode(record: type, rows: Sequence[object], run_id: str) -> pa.Table:
    """The rows as they are stored, stamped with their run and the time."""
    columns = [_stored(c, [getattr(row, c.name) for row in rows]) for c in record_columns(record)]
    stamped = zip(repeat(run_id), *columns, repeat(datetime.now(UTC)))
    # One conversion for all columns, as each has a fixed cost that is far above that of a commit's few rows.
    whole = pa.array(list(stamped), pa.struct(arrow_schema(record)))
    return pa.Table.from_batches([pa.RecordBatch.from_struct_array(whole)])


def decode(record: type[R], table: pa.Table) -> list[R]:
    """The records in a table. A field that is newer than the table gets its default."""
    stored = set(table.column_names)
    columns = [column for column in record_columns(cast(type, record)) if column.name in stored]
    names = [column.name for column in columns]
    values = [_restored(column, table[column.name].to_pylist()) for column in columns]
    return [record(**dict(zip(names, row, strict=True))) for row in zip(*values, strict=True)]


def to_parquet(table: pa.Table) -> bytes:
    """A chunk, with its seal."""
    sink = pa.BufferOutputStream()
    # The open chunk is encoded at every commit, so only what is cheap: no zstd, and small dictionaries.
    with pq.ParquetWriter(
        sink,
        table.schema,
        compression="snappy",
        dictionary_pagesize_limit=2048,
        write_batch_size=256,
        write_statistics=["run_id", "generation"],
        store_schema=False,
    ) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata(seal.blank(len(table)))
    return seal.sealed(bytes(sink.getvalue()))


def from_parquet(path: Path) -> pa.Table | None:
    """A chunk's rows, or None if it is missing or damaged."""
    try:
        data = path.read_bytes()
        table = pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False)
        table.validate(full=True)
    except (OSError, UnicodeDecodeError, pa.ArrowException):
        return None
    return None if seal.is_broken(data) else table.replace_schema_metadata()


def encodable(text: str) -> str:
    """Text that UTF-8 can hold: a lone surrogate becomes U+FFFD."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _stored(column: Column, values: list[Any]) -> list[Any]:
    match column.kind, column.is_list:
        case "VARCHAR", False:
            return [value and encodable(value) for value in values]
        case "VARCHAR", True:
            return [[encodable(item) for item in value] for value in values]
        case "JSON", _:
            return [encodable(json.dumps(dict(value), ensure_ascii=False)) for value in values]
        case "DOUBLE", False:  # Arrow refuses an integer that a double cannot hold exactly
            return [value if value is None else float(value) for value in values]
        case "TIMESTAMP", _:
            return [datetime.fromisoformat(value) for value in values]
    return values


def _restored(column: Column, values: list[Any]) -> list[Any]:
    if column.is_list:
        return [tuple(value or ()) for value in values]  # null in rows that are older than the column
    if column.kind == "JSON":
        return [json.loads(value or "{}") for value in values]
    if column.kind == "TIMESTAMP":
        return [value.replace(tzinfo=UTC).isoformat() for value in values]
    return values
