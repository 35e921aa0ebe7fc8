"""Whole runs with a scripted model that is listed twice: at low effort its edits crash."""

import re
import zlib

import pytest

from evoalloc_core.base.errors import BadInput
from evoalloc_core.settings.layers import Layer
from tasks.run.resuming import resume
from tests.support.model_server import ModelServer
from tests.support.runs import open_run, play, rows, run, search_of, write_problem

SEED = "# EVOLVE-BLOCK-START\nx = 0\n# EVOLVE-BLOCK-END\n"
EVALUATOR = "import runpy\n\ndef evaluate(path):\n    return runpy.run_path(path)['x']\n"


def script(request):
    x, salt = int(re.search(r"^x = (\d+)", request.user, re.MULTILINE)[1]), zlib.crc32(request.user.encode())
    works = request.body["temperature"] == 1 or "ZeroDivisionError" in request.user.split("# Edits")[0]
    body = f"x = {x + 1}\ny = {salt} / {int(works)}\n"
    return f"DESCRIPTION: more\n```python\n# EVOLVE-BLOCK-START\n{body}# EVOLVE-BLOCK-END\n```"


@pytest.fixture
def problem(tmp_path):
    return write_problem(tmp_path / "count", SEED, EVALUATOR)


@pytest.fixture
def usual():
    with ModelServer(script) as server:
        models = [
            {"name": "openai/m", "label": label, "parameters": {"temperature": effort}}
            for effort, label in enumerate(("low", "high"))
        ]
        yield {"models": models, "api_base": server.url, "allocator": "full", "generation_size": 4} | {
            "search.lesson_interval": 0,
            "evaluation.noisy": False,
        }


def test_a_repair_is_judged_against_the_program_that_worked(store, problem, usual):
    run(store, problem, **usual | {"models": usual["models"][:1]}, max_candidates=16)
    repairs = rows(
        store,
        """select e.parent_id = f.parent_id as siblings, f.outcome as failed, e.score - e.parent_score as gain
        from choices c join episodes e using (candidate_id) join episodes f on f.candidate_id = c.failed_id
        where chosen = 'repair' and e.operator = 'repair'""",
    )
    assert repairs and all(r == {"siblings": True, "failed": "invalid", "gain": 2} for r in repairs)
    assert len(rows(store, "from choices where question = 'failure' and chosen != 'drop'")) <= 16 / 4


def test_the_bandit_learns_and_a_stop_changes_nothing_under_lag(store, problem, usual):
    run(store, problem, "whole", **usual, lag=1, max_candidates=24)
    run(store, problem, "halves", **usual, lag=1, max_candidates=12)
    with resume(store, "halves", [Layer("the test", {"max_candidates": 24})]) as session:
        session.run(play)
    assert search_of(store, "whole") == search_of(store, "halves")
    decided = [r["failed_id"] for r in rows(store, "from choices where question = 'failure'", "whole")]
    assert decided and len(decided) == len(set(decided))
    last = rows(store, "from choices where question = 'model' and generation = 6", "whole")
    assert all((choice["probability"] > 0.5) == (choice["chosen"] == "high") for choice in last)


def test_the_relay_hands_over_once_the_bank_stops_growing(store, problem, usual):
    spending = {"relay": True, "strong_model": "high", "relay_patience": 2, "relay_share": 1, "repairs": 0}
    run(store, problem, **usual, spending=spending, max_candidates=12)
    made = rows(store, "select distinct generation, model from candidates where generation > 0 order by all")
    assert [row["model"] for row in made] == ["low", "low", "high"]
    (handover,) = rows(store, "from choices where question = 'handover'")
    assert "added little" in handover["reason"]
    assert {row["chosen"] for row in rows(store, "from choices where question = 'island'")} == {"0", "1"}


def test_escalation_needs_a_strong_model(store, problem, usual):
    with pytest.raises(BadInput, match=r"spending\.strong_model.*high, low"):
        open_run(store, problem, **usual, spending={"escalate": True})


def test_the_built_in_mutator_records_choices_only_with_edit_credit(store, tmp_path):
    problem = write_problem(tmp_path / "two", SEED.replace("x", "y") + SEED, EVALUATOR)
    run(store, problem, "plain", max_candidates=4)
    run(store, problem, "aimed", max_candidates=8, spending={"edit_credit": True})
    assert rows(store, "select run_id, question, count(*) as n from choices group by all") == [
        {"run_id": "aimed", "question": "block", "n": 8}
    ]
