"""The rows of a table that a user has saved: delimited text, JSON or Parquet."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

from evoalloc_core.base.errors import BadInput
from evoalloc_core.base.json_records import json_records
from evoalloc_core.settings.files import decode

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 100
_NO_CONTENT = re.compile(r"(```\w*|sep=.?|[\s,;|:-]*+)\s*", re.IGNORECASE)
"""A code fence, Excel's line that names the delimiter, an empty row, or a rule."""


class WantedColumn(NamedTuple):
    """A column that a table must have."""

    names: tuple[str, ...]
    """Those that it may have, best first, as `plain_name` spells them."""
    setting: str
    """With which the user gives another name."""


Columns = Sequence[WantedColumn]


class TableRow(NamedTuple):
    place: str
    """The words that locate it, such as `line 3`."""
    text: str
    """Its cells, as a note may quote them."""
    names: Sequence[str]
    """Of the wanted columns, or none if it stands above the header."""
    cells: Mapping[str, object]
    """By the `plain_name` of each column that has one."""

    @property
    def values(self) -> list[object]:
        return [self.cells[name] for name in self.names]


def rows(path: Path, columns: Columns, *, further: bool) -> Iterator[TableRow]:
    """With `further`, a row has the cells of all columns, and not only of those that are wanted."""
    suffix = path.suffix.lower()
    if suffix in (".csv", ".tsv", ".txt"):
        return _delimited(path, columns, further)
    if suffix in (".jsonl", ".ndjson", ".json"):
        return _json(path, columns, further)
    if suffix == ".parquet":
        return _parquet(path, columns, further)
    raise BadInput(f"{path} is not a .csv, .tsv, .txt, .jsonl, .json or .parquet file. Convert it.")


def _row(place: str, record: Mapping[str, object], wanted: Sequence[str]) -> TableRow:
    texts = (str(cell).strip() for cell in record.values() if isinstance(cell, str | int | float))
    cells = {name: cell for column, cell in record.items() if (name := plain_name(column))}
    return TableRow(place, ", ".join(filter(None, texts)), wanted, cells)


def _chosen(where: str, header: Sequence[str], columns: Columns, further: bool) -> list[str]:
    """The name that each wanted column has in this header."""
    chosen = []
    for names, setting in columns:
        if not (name := _best_name(header, names)):
            renaming = f", or rename it to one of: {', '.join(names)}" * (len(names) > 1)
            raise BadInput(
                f"{where}: no {names[0]} among {header!r:.200}. "
                f"Give the column's name in the setting {setting}{renaming}."
            )
        chosen.append(name)
    for name, count in Counter(map(plain_name, header)).items():
        if count > 1 and (name in chosen or (name and further)):
            raise BadInput(f"{where}: there are {count} `{name}` columns. Keep one.")
    return chosen


def _best_name(header: Sequence[str], names: Sequence[str]) -> str | None:
    present = set(map(plain_name, header))
    return next((name for name in names if name in present), None)


def plain_name(column: str) -> str:
    """`Final Answer` is `final_answer`."""
    return re.sub(r"[\s-]+", "_", column.strip().removeprefix("\ufeff").lower())


def _json(path: Path, columns: Columns, further: bool) -> Iterator[TableRow]:
    lines = io.StringIO(decode(path.read_bytes(), path))
    for place, record in json_records(lines, path, "Write one JSON object on each line."):
        yield _row(place, record, _chosen(f"{path}, {place}", list(record), columns, further))


def _delimited(path: Path, columns: Columns, further: bool) -> Iterator[TableRow]:
    lines = io.StringIO(decode(path.read_bytes(), path)).readlines()
    if not (found := _header(lines, columns)):
        return
    start, delimiter = found
    for number, text in enumerate(lines[:start], 1):
        if not _NO_CONTENT.fullmatch(text.replace('"', "")):
            yield TableRow(f"line {number}", text.strip(_DELIMITERS + '" \n'), (), {})
    records = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        header = next(records)
        wanted = _chosen(f"{path}, line {line}", header, columns, further)
        line, repeated = start + records.line_num + 1, list(map(plain_name, header))
        for cells in records:
            place, line = f"line {line}", start + records.line_num + 1
            if _NO_CONTENT.fullmatch("".join(cells)) or list(map(plain_name, cells)) == repeated:
                continue
            if "".join(cells[len(header) :]).strip():
                raise BadInput(f"{path}, {place}: too many cells. Put text with {delimiter!r} in quotes.")
            yield _row(place, dict(zip_longest(header, cells[: len(header)], fillvalue="")), wanted)
    except csv.Error as error:
        raise BadInput(f"{path}, line {line}: {error}. Check the record's quotes.") from None


def _header(lines: Sequence[str], columns: Columns) -> tuple[int, str] | None:
    """The first line that names most of the columns, and the delimiter with which it does."""
    best, most = None, -1
    filled = (n for n, text in enumerate(lines) if not _NO_CONTENT.fullmatch(text))
    for start in islice(filled, _HEADER_WITHIN):
        for delimiter in sorted(_DELIMITERS, key=lines[start].count, reverse=True):
            with suppress(csv.Error):
                cells = next(
                    csv.reader(lines[start : start + 10], delimiter=delimiter, skipinitialspace=True)
                )
                named = sum(_best_name(cells, column.names) is not None for column in columns)
                if named == len(columns):
                    return start, delimiter
                if named > most:
                    best, most = (start, delimiter), named
    return best


def _parquet(path: Path, columns: Columns, further: bool) -> Iterator[TableRow]:
    import pyarrow  # slow to import, and seldom needed here
    import pyarrow.parquet

    try:
        with path.open("rb") as source:
            file = pyarrow.parquet.ParquetFile(source)
            wanted = _chosen(str(path), header := file.schema_arrow.names, columns, further)
            read = [column for column in header if further or plain_name(column) in wanted]
            records = (row for batch in file.iter_batches(256, columns=read) for row in batch.to_pylist())
            yield from (_row(f"row {number}", record, wanted) for number, record in enumerate(records, 1))
    except (pyarrow.ArrowException, ValueError, OverflowError) as error:
        raise BadInput(f"{path} is not readable as Parquet ({error}). Export it again.") from None
