"""A user's table of questions and answers, read once in the host and kept as the run's instances."""

import hashlib
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from evoalloc_core.base.errors import BadInput
from evoalloc_core.base.text import one_line
from evoalloc_core.problems import answers
from evoalloc_core.problems.answers import Question, question_in
from evoalloc_core.problems.integers import grouping_marks, integer
from evoalloc_core.problems.problem import Contract
from evoalloc_core.problems.tables import Columns, TableRow, WantedColumn, plain_name, rows
from evoalloc_core.settings.problem import QuestionSettings

MAX_MB = 32
MAX_QUESTIONS = 10_000
_QUESTION = WantedColumn(
    ("question", "problem", "prompt", "input", "query", "text", "sentence"), "questions.question_column"
)
_ANSWER = WantedColumn(
    ("answer", "final_answer", "target", "label", "output", *answers.SEVERAL, "expected", "expected_output"),
    "questions.answer_column",
)
_TOTAL = (
    r"((grand|sub)[ -]?)?totals?|sum|average|mean|count|summe|gesamt|somme|suma|totale|итого|合计|合計|합계"
)
_LABEL = re.compile(rf"\W*({_TOTAL})(\s+\([^()\d]*+\d*+[^()\d]*\))?\W*", re.IGNORECASE)
"""`Total (3 rows)` is a label. `sum(1, 2)` and `Mean (2, 4)` are questions."""
_LONGEST_LABEL = 40
_ROWS_NAMED = 5
_LEFT_OUT = "Left out of {file}: {rows}."
_DOUBTFUL = "In {file}, remove what is a total, not a question: {rows}."
_FIGURE = re.compile(r"=.*|[\d\W]*")


class QuestionTable(NamedTuple):
    questions: tuple[Question, ...]
    """In the file's order."""
    note: str = ""
    """For the user: the rows that were left out, and any that may not be read as they were meant."""


def with_questions(contract: Contract, settings: QuestionSettings) -> Contract:
    """The contract, with the user's questions in place of the evaluator's own."""
    if not contract.instances and not settings.file:
        raise BadInput(
            "The evaluator defines evaluate_instance() but no function instances() to list them. "
            "Add that, or give a table of them in the setting questions.file."
        )
    if not settings.file and not settings.holdout:
        return contract
    if not all(isinstance(one, dict) and {"question", "answer"} <= one.keys() for one in contract.instances):
        raise BadInput(
            "The `questions` settings need a problem whose instances have a `question` and an `answer`, "
            "such as math-harness, or whose evaluator has no instances(). Leave them out."
        )
    try:  # an evaluator with instances of its own gets integers wherever the tables have nothing else
        search, holdout = _tables(contract, settings, integers=bool(contract.instances))
    except BadInput:
        if all(_is_figure(instance["answer"]) for instance in contract.instances):
            raise
        search, holdout = _tables(contract, settings, integers=False)
    if settings.holdout_share and not settings.holdout:
        search, holdout = _split(search, settings)
    searched = {instance["question"] for instance in search.questions}
    if shared := sum(instance["question"] in searched for instance in holdout.questions):
        raise BadInput(f"{settings.holdout} repeats {shared} of the search's questions. Remove them from it.")
    note = " ".join(filter(None, (contract.note, search.note, holdout.note)))
    return replace(contract, instances=search.questions, holdout=holdout.questions, note=note)


def _tables(contract: Contract, settings: QuestionSettings, *, integers: bool) -> Iterator[QuestionTable]:
    """The search's, and then the holdout's."""
    for name, default in ((settings.file, contract.instances), (settings.holdout, ())):
        path = Path(name).expanduser() if name else None
        yield read(path, _columns(settings), integers=integers) if path else QuestionTable(default)


def _columns(settings: QuestionSettings) -> Columns:
    """Those of the question, and then that of the answer."""
    asked = [_QUESTION._replace(names=(plain_name(name),)) for name in settings.question_column]
    answer = _ANSWER._replace(names=(plain_name(settings.answer_column),)) if settings.answer_column else None
    return (*(asked or [_QUESTION]), answer or _ANSWER)


def _split(table: QuestionTable, settings: QuestionSettings) -> tuple[QuestionTable, QuestionTable]:
    """The search's and the holdout's. Only the questions' text decides, so every run holds out the same."""
    texts = (" ".join(one["question"].casefold().split()) for one in table.questions)
    keys = [hashlib.sha256(text.encode()).digest() for text in texts]
    if len(different := sorted(set(keys))) < 2:
        raise BadInput(
            f"{settings.file} has only one question, so none can be held out. "
            "Add more, name the column that varies in questions.question_column, "
            "or set questions.holdout_share to 0."
        )
    size = min(max(1, round(settings.holdout_share * len(different))), len(different) - 1)
    held = [key < different[size] for key in keys]
    searched = tuple(one for one, is_held in zip(table.questions, held, strict=True) if not is_held)
    return QuestionTable(searched, table.note), QuestionTable(
        tuple(itertools.compress(table.questions, held))
    )


def read(path: Path, columns: Columns = (_QUESTION, _ANSWER), *, integers: bool = True) -> QuestionTable:
    """Without `integers`, answers are kept as they are written, and so are further columns."""
    try:
        if path.stat().st_size > MAX_MB * 2**20:
            raise BadInput(f"{path} is over the limit of {MAX_MB} MB. Use a sample of it.")
        table = list(itertools.islice(rows(path, columns, further=not integers), 2 * MAX_QUESTIONS))
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror or error}. Check the path.") from None
    marks = grouping_marks(row.values[-1] for row in table if row.names)
    kept, notes = _without_trimmings(table, marks, integers)
    questions = tuple(_question(path, row, marks, integers) for row in kept)
    if len(questions) > MAX_QUESTIONS or len(table) == 2 * MAX_QUESTIONS:
        raise BadInput(f"{path} is over the limit of {MAX_QUESTIONS:,} questions. Use a sample of it.")
    if not questions:
        raise BadInput(f"{path} holds no questions. Give each record a `question` and an `answer`.")
    notes |= {} if integers else answers.doubts(kept)
    said = (note.format(file=path.name, rows=_some(named)) for note, named in notes.items() if named)
    unused = () if integers else _unused_columns(path, kept[0], columns)
    return QuestionTable(questions, " ".join((*said, *unused)))


def _unused_columns(path: Path, row: TableRow, columns: Columns) -> Iterator[str]:
    """A note for each column that had a rival, as `output` has in `expected`."""
    for column, taken in zip(columns, row.names, strict=True):
        rivals = [name for name in column.names if name in row.cells and name not in row.names]
        if rival := next((name for name in rivals if name != answers.ALSO_ACCEPTED), None):
            yield (
                f"In {path.name}, the {column.names[0]} is in `{taken}`, and not in `{rival}`. "
                f"The setting {column.setting} chooses."
            )


def _without_trimmings(
    table: Sequence[TableRow], marks: Collection[str], integers: bool
) -> tuple[list[TableRow], dict[str, list[str]]]:
    """The rows that are questions, and the rows that each note names.

    A row is a total only if its label says so, and it also adds up or follows the last question.
    """
    labelled = [_is_labelled(row, integers) for row in table]
    last = max((n for n, row in enumerate(table) if question_in(row) and not labelled[n]), default=len(table))
    kept, left_out, doubtful = list[TableRow](), list[str](), list[str]()
    total = subtotal = 0
    for n, row in enumerate(table):
        text, number = question_in(row), _number(row, marks)
        adds_up = bool(kept) and number in (total, subtotal)
        if not row.names:
            left_out.append(f"{_quoted(row)} is above the header")
        elif labelled[n] and (adds_up or n > last or not text):
            left_out.append(f"{_quoted(row)} is a total")
            subtotal = 0
        elif not text and not re.search(r"\d", str(row.values[-1])):
            left_out.append(f"{_quoted(row)} has no question")
        else:
            short = len(text.split()) <= 3 and not re.search(r"[\d?]", text)
            if labelled[n] or (n == last and n > 1 and adds_up and short):
                doubtful.append(_quoted(row))
            kept.append(row)
            total, subtotal = total + (number or 0), subtotal + (number or 0)
    return kept, {_LEFT_OUT: left_out, _DOUBTFUL: doubtful}


def _question(path: Path, row: TableRow, marks: Collection[str], integers: bool) -> Question:
    try:
        return answers.with_integer(row, marks) if integers else answers.as_written(row)
    except answers.Unreadable as error:
        raise BadInput(f"{path}, {row.place}: {error}") from None


def _number(row: TableRow, marks: Collection[str]) -> int | None:
    try:
        return integer(row.values[-1], marks) if row.names else None
    except ValueError:
        return None


def _is_labelled(row: TableRow, integers: bool) -> bool:
    """As a total: in place of its question or, if that is blank, in its first cell."""
    label = question_in(row) or row.text.partition(", ")[0]
    if not row.names or len(label) > _LONGEST_LABEL or not _LABEL.fullmatch(label):
        return False
    return integers or _is_figure(row.values[-1])  # where answers are words, “sum, Summe” is a question


def _is_figure(value: object) -> bool:
    """Whether it is a number, a spreadsheet's formula or nothing."""
    return bool(_FIGURE.fullmatch(value)) if isinstance(value, str) else isinstance(value, int | float | None)


def _quoted(row: TableRow) -> str:
    return f"{row.place} (“{one_line(row.text, _LONGEST_LABEL)}”)"


def _some(named: Sequence[str]) -> str:
    more = len(named) - _ROWS_NAMED
    return "; ".join(named[:_ROWS_NAMED]) + (f"; and {more:,} more" if more > 0 else "")
