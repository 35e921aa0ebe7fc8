"""The questions of math-harness: the user's, and its own."""

import itertools
import re
import runpy

import pyarrow
import pyarrow.parquet
import pytest

from evoalloc_core.base.errors import BadInput
from evoalloc_core.problems.prepare import BUILT_IN
from evoalloc_core.problems.problem import Contract
from evoalloc_core.problems.questions import MAX_QUESTIONS, read, with_questions
from evoalloc_core.settings.problem import QuestionSettings

EXPECTED = ({"question": "a, b;\nπ?", "answer": 42}, {"question": "c", "answer": -7})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("q.csv", 'id,question,answer\n1,"a, b;\nπ?",042\n\n2,c,-7\n'),
        ("q.CSV", '\ufeffProblem;Final Answer\r\n"a, b;\r\nπ?";42,0\r\nc; -7\r\n;\r\n'),
        ("q.tsv", 'answer\tprompt\n42.0\t"a, b;\nπ?"\n-7\tc'),
        ("q.jsonl", '\ufeff{"problem":"a, b;\\nπ?","answer":42.0}\r\n\r\n{"question":"c","Answer":"-07"}'),
    ],
)
def test_files_are_read_as_people_save_them(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert read(tmp_path / name) == EXPECTED


def test_parquet(tmp_path):
    table = pyarrow.table({"Problem": ["a, b;\nπ?", "c"], "Answer": [42.0, -7.0]})
    pyarrow.parquet.write_table(table, tmp_path / "q.parquet")
    assert read(tmp_path / "q.parquet") == EXPECTED


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("q.csv", b'question,answer\n"a\nb",1\nc,1.5\n', "line 4: the answer '1.5'"),
        ("q.csv", b'question,answer\na,"1,000"\n', "line 2: the answer '1,000'"),
        ("q.csv", b"question,answer\na,1,2\n", "line 2: too many cells"),
        ("q.csv", b"question,answer\na\n", "line 2: the answer ''"),
        ("q.csv", b'question,answer\n"a,1\nb,2\n', "line 2: unexpected end"),
        ("q.csv", b"question,solution\na,1\n", "line 1: no answer"),
        ("q.csv", b"question,answer,answer\na,1,2\n", "2 `answer` columns"),
        ("q.csv", b"question,answer\n\xe9,1\n", "line 2: this is not UTF-8"),
        ("q.csv", b"", "no questions"),
        pytest.param("q.csv", b"question,answer\n" + b"a,1\n" * (MAX_QUESTIONS + 1), "limit", id="many"),
        ("q.jsonl", b'{"question":"a","answer":true}', "line 1: the answer True"),
        ("q.jsonl", b'\n{"question":', "line 2: this is not a JSON object"),
        ("q.parquet", b"text", "not readable as Parquet"),
        ("q.xlsx", b"", "Convert it"),
    ],
)
def test_a_bad_file_says_where(tmp_path, name, data, cause):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(BadInput, match=re.escape(cause)):
        read(tmp_path / name)


def test_a_holdout_must_be_new_and_the_problem_must_take_questions(tmp_path):
    (path := tmp_path / "q.csv").write_text("question,answer\nc,-7\n")
    with pytest.raises(BadInput, match="repeats 1"):
        with_questions(Contract("instances", EXPECTED), QuestionSettings(holdout=str(path)))
    with pytest.raises(BadInput, match="such as math-harness"):
        with_questions(Contract("single"), QuestionSettings(file=str(path)))


def test_generated_questions_differ_and_agree_with_brute_force():
    evaluator = runpy.run_path(str(BUILT_IN / "math-harness" / "evaluator.py"))
    made = evaluator["instances"]() + evaluator["holdout"]()
    answers = {one["question"]: one["answer"] for one in made}
    assert len(answers) == 60
    assert {one["level"] for one in made[:8]} == {1, 2, 3, 4, 5}
    for question, answer in answers.items():
        numbers = [int(number) for number in re.findall(r"\d+", question)]
        if "dice" in question and numbers[0] < 6:
            throws = itertools.product(range(1, numbers[2] + 1), repeat=numbers[0])
            assert answer == sum(sum(throw) == numbers[3] for throw in throws)
        elif "divisors" in question:
            assert answer == sum(n for n in range(1, numbers[0] + 1) if numbers[0] % n == 0)
