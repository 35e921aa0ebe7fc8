"""The template `prompt`, with a scripted model as proposer and solver."""

import csv
import json

import pytest

from evoalloc_core.base.errors import BadInput
from tests.support.model_server import ModelServer
from tests.support.runs import open_run, rows, run

SHORT = {"allocator": "full", "generation_size": 1, "max_candidates": 1, "solver.model": "openai/solver"}
BETTER = "Follow the house rules.\n{question}\n"


@pytest.fixture
def folder(cli_here, tmp_path):
    assert cli_here("init", "p", "--template", "prompt").returncode == 0
    return tmp_path / "p"


def served(store, folder, solve, proposal=BETTER, **settings):
    """The run's row, what the solver was asked, and all that the proposer was told."""

    def script(request):
        return solve(request) if request.model == "solver" else f"DESCRIPTION: Rules.\n````\n{proposal}````"

    with ModelServer(script) as server:
        row = run(store, folder, model="openai/proposer", api_base=server.url, **SHORT | settings)
    told = "\n".join(
        request.system + request.user for request in server.requests if request.model != "solver"
    )
    return row, [request for request in server.requests if request.model == "solver"], told


def test_it_improves_as_written_and_the_holdout_stays_unseen(store, folder):
    with (folder / "examples.csv").open() as file:
        labels = {row["question"]: row["answer"] for row in csv.DictReader(file)}

    def solve(request):
        (label,) = (label for question, label in labels.items() if question in request.user)
        return f"Answer: {label.title()}." if "house rules" in request.user else "billing"

    row, asked, told = served(store, folder, solve)
    assert row["seed_score"] < 0.5 and row["holdout_seed_score"] < 0.5
    assert row["best_score"] == row["holdout_best_score"] == 1
    held = {question for question in labels if any(question in request.user for request in asked[-32:])}
    assert len(held) == 16
    assert not any(question in text for question in held for text in (told, *(r.user for r in asked[:-32])))
    assert "Expected: " in told and "Reply: billing" in told and any(question in told for question in labels)
    assert len(rows(store, "from llm_calls where role = 'solve'")) == len(asked)


def test_a_prompt_gets_its_inputs_and_never_another_column(store, folder):
    (folder / "examples.csv").write_text("Passage;Ask;Gold;Why\nIt {ask}.;Who?;007;secret\n")
    (folder / "prompt.txt").write_text('Read {{ Passage }} Reply as {"a": {answer}}')
    columns = {"question_column": ["passage", "ask"], "answer_column": "gold", "holdout_share": 0}
    row, asked, _ = served(store, folder, lambda request: "007", "Say {why}\n", questions=columns)
    assert {request.user for request in asked} == {'Read It {ask}. Reply as {"a": {answer}}\n\nask: Who?'}
    assert row["seed_score"] == 1
    assert "{why} is no input" in rows(store, "from episodes where outcome = 'invalid'")[0]["feedback"]


def test_a_judge_may_ask_the_solver_and_a_plain_prompt_is_the_system_message(store, folder):
    (folder / "examples.csv").write_text("question,answers\nWhere?,Paris|Lutetia\nWhen?,1789\n")
    (folder / "prompt.txt").write_text("Be brief.")
    with (folder / "judge.py").open("a") as file:
        file.write("judge = by_model\n")

    def solve(request):
        if not request.system.startswith("Decide"):
            return "In the capital."
        return f"So. Answer: {'yes' if 'Lutetia' in json.loads(request.user)['accepted_answers'] else 'no'}"

    row, asked, _ = served(store, folder, solve, questions={"holdout_share": 0})
    assert (asked[0].system, asked[0].user, row["seed_score"]) == ("Be brief.", "Where?", 0.5)


def test_with_no_model_the_error_says_what_to_give(store, folder):
    with pytest.raises(BadInput, match="Give --model NAME") as refusal:
        open_run(store, folder)
    assert "built-in" not in str(refusal.value)
