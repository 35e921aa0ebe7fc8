"""How a row of a user's table becomes an instance: with an integer for its answer, or with any answer."""

import json
import math
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any

from evoalloc_core.problems.integers import integer
from evoalloc_core.problems.tables import TableRow

Question = dict[str, Any]
"""An instance. It has at least a `question` and an `answer`."""
ALSO_ACCEPTED = "accepted_answers"
SEVERAL = ("answers", ALSO_ACCEPTED)
"""The names of a column that lists accepted answers."""
_LIST_AS_ONE = (
    "In {file}, a reply must give all of an answer that looks like a list: {rows}. "
    "To accept any one of its items, name the column `answers`."
)
_NO_LIST = "In {file}, these have only one accepted answer: {rows}. Put | between several."


class Unreadable(Exception):
    """Says what is wrong with a row, and the way out."""


def with_integer(row: TableRow, marks: Collection[str]) -> Question:
    """The question and its answer alone. `marks` stand between thousands in this table."""
    question, answer = question_in(row), row.values[-1]
    if not question or not all(isinstance(value, str) for value in row.values[:-1]):
        raise Unreadable("the question is blank, or is not text. Fill it in, or remove the record.")
    try:
        return {"question": question, "answer": integer(answer, marks)}
    except ValueError as error:
        way_out = "Write it as plain digits, or remove the record."
        raise Unreadable(f"the answer {answer!r:.40} {error}. {way_out}") from None


def as_written(row: TableRow) -> Question:
    """Every column, with `inputs` and the accepted `answers`. No text is turned into another type."""
    if not (question := question_in(row)):
        raise Unreadable("the question is blank. Fill it in, or remove the record.")
    if (name := row.names[-1]) in SEVERAL and isinstance(row.values[-1], dict):
        raise Unreadable(f"`{name}` is an object. Make it a list, or name it `answer` to have it whole.")
    if not (answers := _accepted(row)):
        raise Unreadable("the answer is blank. Fill it in, or remove the record.")
    further = {name: _trimmed(cell) for name, cell in row.cells.items() if name not in row.names}
    ours = {"question": question, "inputs": _inputs(row), "answer": answers[0], "answers": answers}
    return _storable(further | ours)


def question_in(row: TableRow) -> str:
    """The cell of the question or, if it has several columns, a paragraph for each that is filled."""
    inputs = _inputs(row)
    named = (f"{name}: {text}" if len(inputs) > 1 else text for name, text in inputs.items() if text)
    return "\n\n".join(named).encode(errors="replace").decode()


def doubts(table: Sequence[TableRow]) -> dict[str, list[str]]:
    """Notes on answers that are taken whole but may have been meant as several, and the rows of each."""
    listing = [row for row in table if row.names[-1] in SEVERAL]
    has_no_list = all(_listed(row.values[-1]) == [row.values[-1]] for row in listing)
    single = (row for row in table if row.names[-1] not in SEVERAL)
    return {
        _LIST_AS_ONE: [row.place for row in single if len(_listed(row.values[-1])) > 1],
        _NO_LIST: [row.place for row in listing if has_no_list and re.search("[,;/\n]", str(row.values[-1]))],
    }


def _accepted(row: TableRow) -> list[object]:
    """A further column `answers` adds none, as it may list the options of a multiple choice."""
    name, cell = row.names[-1], row.values[-1]
    own = _listed(cell) if name in SEVERAL else [cell]
    others = () if name == ALSO_ACCEPTED else _listed(row.cells.get(ALSO_ACCEPTED))
    return [_trimmed(answer) for answer in (*own, *others) if not _is_blank(answer)]


def _is_blank(value: object) -> bool:
    """Pandas saves an empty cell as NaN."""
    return value is None or (isinstance(value, float) and math.isnan(value)) or not str(value).strip()


def _inputs(row: TableRow) -> dict[str, str]:
    return {name: _text(value) for name, value in zip(row.names[:-1], row.values[:-1], strict=True)}


def _text(value: object) -> str:
    if _is_blank(value):
        return ""
    return (
        json.dumps(value, ensure_ascii=False, default=str)
        if isinstance(value, dict | list)
        else str(value).strip()
    )


def _trimmed(value: object) -> object:
    return value.strip() if isinstance(value, str) else value


def _listed(cell: object) -> Sequence[object]:
    """The items of a list, which a text gives in JSON, as pandas saves one, or between bars."""
    if not isinstance(cell, str):
        return cell if isinstance(cell, list) else [cell]
    with suppress(ValueError, RecursionError):
        if isinstance(items := json.loads(cell), list):
            return items
    return list(_quoted_items(cell.strip())) or cell.split("|")


def _quoted_items(text: str) -> Iterator[str]:
    """Those of `['a', 'b']`, or of numpy's `['a' 'b']`."""
    item = r"""'([^'\\]*+)'|"([^"\\]*+)\""""
    if re.fullmatch(rf"\[(?:(?:{item})[,\s]*+)++\]", text):
        yield from (single or double for single, double in re.findall(item, text))


def _storable(question: Question) -> Question:
    """As it reads back from the run's JSON. Dates and decimals become text, and NaN becomes null."""
    text = json.dumps(question, ensure_ascii=False, default=str).encode(errors="replace")
    stored: Question = json.loads(text, parse_constant=lambda _: None)
    return stored
