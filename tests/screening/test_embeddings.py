"""Whole runs, with a scripted embedding model to which every program is the same."""

import pytest

from evoalloc_core.settings.layers import Layer
from tasks.run.resuming import resume
from tasks.run.session import session_of
from tests.support.model_server import ModelServer, embedding, error
from tests.support.runs import open_run, play, rows, run, write_problem
from tests.support.scripted import edit

EDITS = ["x * 0.5 + 1.0", "0.6 * x + 1.0", "0.5 * x + 1.0", "1.0 + 0.5 * x", "0.6 * (+x) + 1.0"]
VERDICTS = ["passed", "similar", "passed", "duplicate", "passed", "similar"]


def serving(vector=None, judgement=""):
    edits = iter(EDITS)

    def script(request):
        if request.path.endswith("/embeddings"):
            return vector or embedding([3.0, 4.0])
        return judgement if request.model == "judge" else edit(next(edits))

    return ModelServer(script)


def settings(server, **screen):
    return {
        "models": [{"name": "openai/m", "api_base": server.url}],
        "allocator": "full",
        "generation_size": 1,
        "max_candidates": len(EDITS),
        "search": {"lesson_interval": 0, "attempts": 1},
        "screen": {"embedding_model": "openai/e"} | screen,
    }


def verdicts(store):
    found = [row["screen"] for row in rows(store, "select screen from candidates order by generation")]
    return ["duplicate" if verdict == "no_edit" else verdict for verdict in found]


def test_a_changed_constant_passes_and_a_resume_pays_for_no_embedding_again(store, tmp_path):
    def until_the_last_commit(run_id, number):
        if number == len(EDITS):
            session_of(run_id).commit = lambda *_: (_ for _ in ()).throw(KeyboardInterrupt)
        play(run_id, number)

    with serving() as server:
        problem = write_problem(tmp_path / "p")
        with pytest.raises(KeyboardInterrupt), open_run(store, problem, **settings(server)) as session:
            session.run(until_the_last_commit)
        paid = len(server.requests)
        with resume(store, "r", [Layer("the test", {})]) as session:
            session.run(play)
    assert verdicts(store) == VERDICTS
    calls = rows(store, "from llm_calls")
    assert len(calls) == len(server.requests) == paid
    assert [call["input_tokens"] for call in calls if call["role"] == "embed"] == [100] * 5


@pytest.mark.parametrize(
    ("judgement", "verdict"),
    [
        ("It commutes.\n**SAME**", "similar"),
        ("Not the SAME\nDIFFERENT", "passed"),
        ("<think>\nSAME", "passed"),
    ],
)
def test_only_a_plain_verdict_of_the_judge_rejects(store, tmp_path, judgement, verdict):
    with serving(judgement=judgement) as server:
        chosen = settings(server, judge_model="openai/judge") | {"max_candidates": 2}
        run(store, write_problem(tmp_path / "p"), **chosen)
    assert verdicts(store) == ["passed", verdict, "passed"]
    [asked] = [request for request in server.requests if request.model == "judge"]
    assert "\ndef f" not in asked.user and "def f" in asked.user


@pytest.mark.parametrize("vector", [embedding([0.0, 0.0]), error(400, "maximum context length is 8192")])
def test_what_cannot_be_embedded_passes(store, tmp_path, vector):
    with serving(vector) as server:
        run(store, write_problem(tmp_path / "p"), **settings(server) | {"max_candidates": 1})
    assert verdicts(store) == ["passed", "passed"]
