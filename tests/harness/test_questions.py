"""The questions of math-harness: the user's, and its own."""

import itertools
import json
import re
import runpy

import pyarrow
import pyarrow.parquet
import pytest

from evoalloc_core.analysis.compare.arms import parse_arms
from evoalloc_core.base.errors import BadInput
from evoalloc_core.problems import questions
from evoalloc_core.problems.prepare import BUILT_IN
from evoalloc_core.problems.problem import Contract
from evoalloc_core.problems.questions import MAX_QUESTIONS, read, with_questions
from evoalloc_core.settings.layers import Layer
from evoalloc_core.settings.problem import QuestionSettings
from tasks.run.comparing import plan_comparison
from tasks.run.resuming import resume
from tests.support.runs import open_run, run, write_problem

EXPECTED = ({"question": "a, b;\nπ?", "answer": 42}, {"question": "c", "answer": -7})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("q.csv", 'id,question,answer\n1,"a, b;\nπ?",042\n\n2,c,-7\n'),
        ("q.CSV", '\ufeffProblem;Final Answer\r\n"a, b;\r\nπ?";42,0\r\nc; -7\r\n;\r\n'),
        ("q.tsv", 'answer\tprompt\n42.0\t"a, b;\nπ?"\n-7\tc'),
        ("q.jsonl", '\ufeff{"problem":"a, b;\\nπ?","answer":42.0}\r\n\r\n{"question":"c","Answer":"-07"}'),
        ("q.json", json.dumps(EXPECTED, indent=2)),
        ("q.json", json.dumps({"questions": EXPECTED})),
        ("q.txt", 'question\tanswer\n"a, b;\nπ?"\t4.2E+01\nc\t-7,00E+00\n'),
        ("q.csv", '```csv\nsep=;\nquestion;answer\n---;---\n"a, b;\nπ?";42\nQuestion;Answer\nc;-7\n```\n'),
    ],
)
def test_files_are_read_as_people_save_them(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert read(tmp_path / name) == (EXPECTED, "")


SUMS = "Add 2 and 3,5\nAdd 4 and 6,10\nAdd 40 and 2,42\n"


def reading(tmp_path, text):
    (tmp_path / "q.csv").write_text(text, encoding="utf-8")
    found = read(tmp_path / "q.csv")
    return [question["answer"] for question in found.questions], found.note


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f"question,answer\n{SUMS}Total,57\n", "line 5 (“Total, 57”) is a total"),
        (f"question,answer\n{SUMS}Total (3 rows),57\n", "line 5"),
        (f"question,answer\n{SUMS},\nGRAND TOTAL:,=SUM(B2:B4)\nAverage,19.0\n", "line 7"),
        (f"question,answer\n{SUMS}".replace("Add 40", "Subtotal,15\nAdd 40"), "line 4"),
        (f"id,question,answer\n{SUMS}Total,,57\n".replace("Add", "1,Add"), "line 5"),
        (f"Practice sums,\nquestion,answer\n{SUMS}", "line 1 (“Practice sums”) is above the header"),
        (f'# by; a; script\n"An open quote\n\nquestion,answer\n{SUMS}', "line 2"),
        (f"question,answer\n,(integer)\n{SUMS}", "line 2 (“(integer)”) has no question"),
    ],
)
def test_a_row_that_is_no_question_is_left_out_and_named(tmp_path, text, said):
    answers, note = reading(tmp_path, text)
    assert answers == [5, 10, 42]
    assert note.startswith("Left out of q.csv: ")
    assert said in note


@pytest.mark.parametrize(
    ("more", "doubted"),
    [
        ("Total of 50 and 7,57", False),
        ("Yhteensä,57", True),
        ("count,3\nAdd 1 and 1,2", True),
        ('"sum(50, 7)",57\n"Mean (2, 4)",3', False),
    ],
)
def test_a_row_that_only_resembles_a_total_is_kept(tmp_path, more, doubted):
    answers, note = reading(tmp_path, f"question,answer\n{SUMS}{more}")
    assert len(answers) == 3 + len(more.splitlines())
    assert ("remove what is a total, not a question: line 5" in note, "Left out" in note) == (doubted, False)


@pytest.mark.parametrize(
    "written",
    [
        ("1,234", "-2,500,000"),
        ("1.234", "-2.500.000"),
        ("1,234.00", "-2500000.000"),
        ("1\xa0234", "−2'500'000"),
        ("1.234E+03", "-2.500000e6"),
    ],
)
def test_answers_are_read_as_spreadsheets_show_them(tmp_path, written):
    assert reading(tmp_path, "question;answer\na;{}\nb;{}".format(*written)) == ([1234, -2500000], "")


ADDER = "# EVOLVE-BLOCK-START\ndef f(numbers):\n    return 1 * sum(numbers)\n# EVOLVE-BLOCK-END\n"
MARKER = """\
import re, runpy

def instances():
    return [{"question": "Add 1 and 1", "answer": 2}]

def evaluate_instance(path, instance):
    numbers = map(int, re.findall("[0-9]+", instance["question"]))
    return float(runpy.run_path(path)["f"](numbers) == instance["answer"])
"""


@pytest.fixture
def sums(tmp_path):
    folder = write_problem(tmp_path / "sums", ADDER, MARKER, "questions.file: q.csv")
    (folder / "q.csv").write_text(f"question,answer\n{SUMS}Total,57\n")
    return folder


def test_check_and_run_name_the_total_that_they_leave_out(sums, store, cli_here):
    found = json.loads(cli_here("check", sums, "--json").stdout)
    assert (found["instances"], found["seed_score"]) == (3, 1)
    assert any("line 5" in note for note in found["notes"])
    with open_run(store, sums) as session:
        assert [n.kind for n in session.opening_notices if "line 5" in n.text] == ["contract"]


def test_a_note_on_questions_brings_no_hint_about_shinkaevolve(sums, cli_here):
    (sums / "q.csv").write_text("question,answer\nAdd 2 and 3,5\nTotal,5\n")
    assert "run_shinka_eval" not in (said := cli_here("check", sums, "--json").stdout)
    assert json.loads(said)["instances"] == 1


def test_a_run_resumes_with_the_questions_that_it_began_with(sums, store, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(questions, "_is_labelled", lambda *_: False)
        assert run(store, sums, allocator="full", max_candidates=1)["seed_score"] == 0.75
    with resume(store, "r", [Layer("t", {"max_candidates": 3})]) as session:
        assert [one["answer"] for one in session.search.evaluations.contract.instances] == [5, 10, 42, 57]


def test_a_comparison_goes_on_with_the_questions_that_it_began_with(sums, store, monkeypatch):
    def opened(arms):
        plan = plan_comparison(store, str(sums), parse_arms(arms), 1, flags=[Layer("t", {"workers": 1})])
        with plan.open(plan.pending()[-1]) as session:
            return session.search.evaluations.contract

    with monkeypatch.context() as patch:
        patch.setattr(questions, "_is_labelled", lambda *_: False)
        begun = opened("full")
    joined = opened("full,learned")
    assert len(begun.instances) == 4 and joined.instances == begun.instances
    assert "read differently now" in joined.note


def test_parquet(tmp_path):
    table = pyarrow.table({"Problem": ["a, b;\nπ?", "c"], "Answer": [42.0, -7.0]})
    pyarrow.parquet.write_table(table, tmp_path / "q.parquet")
    assert read(tmp_path / "q.parquet") == (EXPECTED, "")


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("q.csv", b'question,answer\n"a\nb",1\nc,1.5\n', "line 4: the answer '1.5'"),
        ("q.csv", b'question,answer\na,"1,000"\n', "line 2: the answer '1,000'"),
        ("q.csv", b'question,answer\na,"1000,000"\n', "line 2: the answer '1000,000'"),
        ("q.csv", b"question,answer\na,1.234\n", "may be 1234, or a number with three decimals"),
        ("q.csv", b"question,answer\na,1.23457E+11\n", "may have been rounded away"),
        ("q.csv", b"question,answer\na,4.25E+01\n", "is not an integer"),
        ("q.csv", b"question,answer\na,1\n,2\n", "line 3: the question is blank"),
        ("q.csv", b"Sums\n\nquestion;result\na;1\n", "line 3: no answer among ['question', 'result']"),
        ("q.jsonl", b'{"question":"a","answer":12345678901234567.0}', "may have been rounded away"),
        ("q.csv", b"question,answer\na,1,2\n", "line 2: too many cells"),
        ("q.csv", b"question,answer\na\n", "line 2: the answer ''"),
        ("q.csv", b'question,answer\n"a,1\nb,2\n', "line 2: unexpected end"),
        ("q.csv", b"question,solution\na,1\n", "line 1: no answer"),
        ("q.csv", b"question,answer,answer\na,1,2\n", "2 `answer` columns"),
        ("q.csv", b"question,answer\n\xe9,1\n", "line 2: this is not UTF-8"),
        ("q.csv", b"", "no questions"),
        pytest.param("q.csv", b"question,answer\n" + b"a,1\n" * (MAX_QUESTIONS + 1), "limit", id="many"),
        ("q.jsonl", b'{"question":"a","answer":true}', "line 1: the answer True"),
        ("q.jsonl", b'\n{"question":', "line 2: this is not JSON (it ends too soon)"),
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
