"""Tables of questions whose answers need not be integers."""

import datetime
import decimal
import re

import pyarrow
import pyarrow.parquet
import pytest

from evoalloc_core.base.errors import BadInput
from evoalloc_core.problems.problem import Contract
from evoalloc_core.problems.questions import with_questions
from evoalloc_core.settings.problem import QuestionSettings


@pytest.fixture
def contract(tmp_path):
    """Of an evaluator with these instances of its own, given a table with this text."""

    def read(text, name="q.csv", own=(), **settings):
        if text is not None:
            (tmp_path / name).write_text(text, encoding="utf-8")
        return with_questions(
            Contract("instances", own), QuestionSettings(file=str(tmp_path / name), **settings)
        )

    return read


def column(instances, name="answer"):
    return [instance[name] for instance in instances]


def test_cells_stay_as_they_are_written(contract):
    cells = ["007", "1.0", "NA", "None", "no", "1,000", "TRUE", "nan", "2024-01-02", "0"]
    found = contract("Text;Label\r\n" + "".join(f"{cell};{cell}\r\n" for cell in cells))
    assert column(found.instances) == column(found.instances, "question") == cells
    assert found.note == ""


def test_json_keeps_its_values(contract):
    values = ["0", "false", "2.5", '"007"', '{"a": [1]}', "[]"]
    found = contract("".join(f'{{"input": 7, "expected": {value}}}\n' for value in values), "q.jsonl")
    assert repr(column(found.instances)) == repr([0, False, 2.5, "007", {"a": [1]}, []])
    assert found.instances[0]["question"] == "7"


@pytest.mark.parametrize("answer", [2, "2", 0.5, "two", [2]])
def test_a_problem_with_instances_gets_integers_and_other_answers_only_if_it_has_such(contract, answer):
    own = ({"question": "b", "answer": answer},)
    assert contract("question,answer\na,007\n", own=own).instances == ({"question": "a", "answer": 7},)
    if answer in ("two", [2]):
        assert column(contract("question,answer\na,007\nc,x\n", own=own).instances) == ["007", "x"]
    else:
        with pytest.raises(BadInput, match="'x' is not an integer"):
            contract("question,answer\na,007\nc,x\n", own=own)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("q.csv", "question,answers\na,NYC | New York|\n"),
        ("q.csv", 'question,Accepted answers\na,"[""NYC"", ""New York""]"\n'),
        ("q.csv", "question,answers\na,\"['NYC', 'New York']\"\n"),
        ("q.csv", "question,answer,accepted_answers\na,NYC,New York\n"),
        ("q.jsonl", '{"question": "a", "answers": ["NYC", "New York"]}'),
    ],
)
def test_several_answers_may_be_accepted(contract, name, text):
    (found,) = contract(text, name).instances
    assert (found["answer"], found["answers"]) == ("NYC", ["NYC", "New York"])


@pytest.mark.parametrize(
    ("text", "answers", "note"),
    [
        ("question,answer\na,x|y\n", [["x|y"]], "line 2. To accept any one of its items"),
        ("question,answers\na,x; y\n", [["x; y"]], "line 2. Put | between"),
        ('question,answers\na,"x, y"\nb,x|y\n', [["x, y"], ["x", "y"]], ""),
        ("question,answers,label\na,x|y,y\n", [["y"]], "in `label`, and not in `answers`"),
        ("input,output,expected\na,x,y\n", [["x"]], "not in `expected`. The setting questions.answer_column"),
        ("prompt,text,label\nRate it.,a,x\n", [["x"]], "the question is in `prompt`, and not in `text`"),
        ("Words\nquestion,answer\na,x\nTotal,1\n", [["x"]], "line 4 (“Total, 1”) is a total"),
        ("question,answer\ncat,Katze\nsum,Summe\n", [["Katze"], ["Summe"]], ""),
    ],
)
def test_what_may_be_meant_otherwise_is_noted(contract, text, answers, note):
    found = contract(text)
    assert column(found.instances, "answers") == answers
    assert note in found.note and bool(note) == bool(found.note)


def test_named_columns_make_the_question_and_the_rest_come_along(contract):
    text = ",Passage,Ask,Gold,Why So\n0,It rains.,Wet?,yes,water\n"
    (found,) = contract(text, question_column=["passage", "ASK"], answer_column="Gold").instances
    assert found == {
        "question": "passage: It rains.\n\nask: Wet?",
        "inputs": {"passage": "It rains.", "ask": "Wet?"},
        "answer": "yes",
        "answers": ["yes"],
        "why_so": "water",
    }


def test_parquet_values_become_json(contract, tmp_path):
    cells = {"question": "a", "answer": decimal.Decimal("1.50"), "on": datetime.date(2024, 1, 2)}
    table = pyarrow.Table.from_pylist([cells | {"weight": float("nan")}])
    pyarrow.parquet.write_table(table, tmp_path / "q.parquet")
    (found,) = contract(None, "q.parquet").instances
    assert (found["answer"], found["on"], found["weight"]) == ("1.50", "2024-01-02", None)


def test_the_holdout_is_the_same_in_any_order_and_takes_every_copy_of_a_question(contract):
    lines = [f"{word} {n},x\n" for n in range(20) for word in ("Case", "CASE ")]
    one, other = (
        contract("question,answer\n" + "".join(each), holdout_share=0.25) for each in (lines, lines[::-1])
    )
    assert (len(one.instances), len(one.holdout)) == (30, 10)
    assert one.holdout == other.holdout[::-1]
    searched, held = (
        {q.split()[1] for q in column(part, "question")} for part in (one.instances, one.holdout)
    )
    assert searched.isdisjoint(held)


def test_a_second_table_takes_the_place_of_the_share(contract, tmp_path):
    (held := tmp_path / "h.csv").write_text("question,answer\nc,z\n")
    found = contract("question,answer\na,x\nb,y\n", holdout=str(held), holdout_share=0.5)
    assert (column(found.instances), column(found.holdout)) == (["x", "y"], ["z"])


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("q.csv", "question,answer\na,x\nb,\n", "line 3: the answer is blank"),
        ("q.jsonl", '{"question": "a", "answer": NaN}', "line 1: the answer is blank"),
        ("q.jsonl", '{"question": "a", "answers": []}', "line 1: the answer is blank"),
        ("q.jsonl", '{"question": "a", "answers": {"text": ["x"]}}', "line 1: `answers` is an object"),
        ("q.csv", "review,label\na,x\n", "in the setting questions.question_column"),
        ("q.csv", "text,mood\na,x\n", "in the setting questions.answer_column"),
        ("q.csv", "question,answer,note,Note\na,x,1,2\n", "2 `note` columns"),
        ("q.csv", "question,answer\na,x\nA,y\n", "only one question"),
    ],
)
def test_a_bad_table_says_where(contract, name, text, cause):
    with pytest.raises(BadInput, match=re.escape(cause)):
        contract(text, name, holdout_share=0.3)


def test_an_evaluator_with_no_instances_needs_a_table():
    with pytest.raises(BadInput, match=r"no function instances\(\).*questions\.file"):
        with_questions(Contract("instances", ()), QuestionSettings())
