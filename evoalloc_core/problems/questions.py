"""A user's questions with integer answers, read once in the host and kept as the run's instances."""

import csv
import io
import itertools
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypedDict

from evoalloc_core.base.errors import BadInput
from evoalloc_core.problems.problem import Contract
from evoalloc_core.settings.files import decode
from evoalloc_core.settings.problem import QuestionSettings

MAX_MB = 32
MAX_QUESTIONS = 10_000
_QUESTION = ("question", "problem", "prompt", "input")
_ANSWER = ("answer", "final_answer", "target", "label", "output")
_INTEGER = re.compile(r"([-+]?\d{1,100})([.,]0{0,2})?")  # 1,000 and 1.000 may mean a thousand
_Rows = Iterator[tuple[str, Mapping[str, object]]]
"""Each record, after the words that locate it."""


class Question(TypedDict):
    question: str
    answer: int


def with_questions(contract: Contract, settings: QuestionSettings) -> Contract:
    """The contract, with the user's questions in place of the evaluator's own."""
    if not settings.file and not settings.holdout:
        return contract
    if not all(isinstance(one, dict) and {"question", "answer"} <= one.keys() for one in contract.instances):
        raise BadInput(
            "The `questions` settings need a problem whose instances have a `question` and an `answer`, "
            "such as math-harness. Leave them out."
        )
    instances = read(Path(settings.file).expanduser()) if settings.file else contract.instances
    holdout = read(Path(settings.holdout).expanduser()) if settings.holdout else ()
    searched = {instance["question"] for instance in instances}
    if shared := sum(instance["question"] in searched for instance in holdout):
        raise BadInput(f"{settings.holdout} repeats {shared} of the search's questions. Remove them from it.")
    return replace(contract, instances=instances, holdout=holdout)


def read(path: Path) -> tuple[Question, ...]:
    """The file's questions, in its order."""
    readers = {".jsonl": _lines, ".ndjson": _lines, ".csv": _table, ".tsv": _table, ".parquet": _parquet}
    if not (reader := readers.get(path.suffix.lower())):
        raise BadInput(f"{path}: questions come in a .jsonl, .csv, .tsv or .parquet file. Convert it.")
    try:
        if path.stat().st_size > MAX_MB * 2**20:
            raise BadInput(f"{path} is over the limit of {MAX_MB} MB. Use a sample of it.")
        rows = itertools.islice(reader(path), MAX_QUESTIONS + 1)
        questions = tuple(_question(f"{path}, {place}", row) for place, row in rows)
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror or error}. Check the path.") from None
    if len(questions) > MAX_QUESTIONS:
        raise BadInput(f"{path} is over the limit of {MAX_QUESTIONS:,} questions. Use a sample of it.")
    if not questions:
        raise BadInput(f"{path} holds no questions. Give each record a `question` and an `answer`.")
    return questions


def _question(where: str, row: Mapping[str, object]) -> Question:
    text, answer = (row[_column(where, list(row), names)] for names in (_QUESTION, _ANSWER))
    if not isinstance(text, str) or not text.strip():
        raise BadInput(f"{where}: the question is blank, or is not text. Fill it in, or remove the record.")
    if not (found := _INTEGER.fullmatch(str(answer).strip().replace("\N{MINUS SIGN}", "-"))):
        raise BadInput(f"{where}: the answer {answer!r:.40} is not an integer. Write it as plain digits.")
    return {"question": text.strip().encode(errors="replace").decode(), "answer": int(found[1])}


def _column(where: str, columns: list[str], names: tuple[str, ...]) -> str:
    for name in names:
        found = [column for column in columns if _plain(column) == name]
        if len(found) > 1:
            raise BadInput(f"{where}: there are {len(found)} `{name}` columns. Keep one.")
        if found:
            return found[0]
    raise BadInput(f"{where}: no {names[0]} among {columns!r:.200}. Name it one of: {', '.join(names)}.")


def _plain(column: str) -> str:
    return re.sub(r"[\s-]+", "_", column.strip().lower())


def _lines(path: Path) -> _Rows:
    for number, line in enumerate(decode(path.read_bytes(), path).split("\n"), 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line.lstrip("\ufeff"))
        except (ValueError, RecursionError):
            row = None
        if not isinstance(row, dict):
            raise BadInput(f"{path}, line {number}: this is not a JSON object. Write one on each line.")
        yield f"line {number}", row


def _table(path: Path) -> _Rows:
    text = decode(path.read_bytes(), path)
    first = re.sub(r'"[^"]*"', "", text.lstrip().partition("\n")[0])
    delimiter = max(",;\t|", key=first.count)
    records = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    header: list[str] = []
    line = 1
    try:
        for cells in records:
            place, line = f"line {line}", records.line_num + 1
            if not "".join(cells).strip() or (not header and cells[0].lower() == "sep="):
                continue
            if not header:
                header = cells
                for names in (_QUESTION, _ANSWER):
                    _column(f"{path}, {place}", header, names)
            elif "".join(cells[len(header) :]).strip():
                raise BadInput(f"{path}, {place}: too many cells. Put text with {delimiter!r} in quotes.")
            else:
                yield place, dict(itertools.zip_longest(header, cells[: len(header)], fillvalue=""))
    except csv.Error as error:
        raise BadInput(f"{path}, line {line}: {error}. Check the record's quotes.") from None


def _parquet(path: Path) -> _Rows:
    import pyarrow  # slow to import, and seldom needed here
    import pyarrow.parquet

    try:
        with path.open("rb") as source:
            file = pyarrow.parquet.ParquetFile(source)
            wanted = [_column(str(path), file.schema_arrow.names, names) for names in (_QUESTION, _ANSWER)]
            rows = (row for batch in file.iter_batches(256, columns=wanted) for row in batch.to_pylist())
            yield from ((f"row {number}", row) for number, row in enumerate(rows, 1))
    except pyarrow.ArrowException as error:
        raise BadInput(f"{path} is not readable as Parquet ({error}). Export it again.") from None
