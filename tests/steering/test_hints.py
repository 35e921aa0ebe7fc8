"""Hints: who reads them, from when, and that each is applied once."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import evoalloc
from evoalloc_core.base.errors import BadInput
from evoalloc_core.settings.layers import Layer
from storage.inbox import Inbox
from tasks.run.resuming import resume
from tests.support.model_server import ModelServer
from tests.support.runs import SEED, open_run, play, rows, write_problem
from tests.support.scripted import script, served_by

SMALL = {"allocator": "full", "generation_size": 1}


class Listener:
    """A mutator that notes the hints of each assignment."""

    def __init__(self):
        self.heard = []
        evoalloc.register_mutator("listener", self)

    def propose(self, assignment, ask):
        self.heard.append((assignment.candidate_id, assignment.hints))
        return evoalloc.Proposal(code=SEED.replace("1.0", str(assignment.rng.random())), operator="any")


@pytest.fixture
def problem(tmp_path):
    return write_problem(tmp_path / "problem", evaluator="def evaluate(path):\n    return 1.0\n")


def test_hints_reach_later_prompts_even_a_replaced_one_until_they_are_withdrawn(store, problem):
    said = {
        1: ("Try {{ 1 + 1 }}.", False),
        2: ("Be bold.\n# Your task", False),
        3: ("Be timid.", True),
        4: ("", True),
    }

    def steered(run_id, number):
        if number in said:  # the generation has its reservation, and has asked for nothing
            text, replace = said[number]
            assert "next generation" in evoalloc.hint(run_id, text, replace=replace, store=store.root)
        play(run_id, number)

    own = {"prompts": {"propose": "Improve {{ parent.code }}"}, "max_candidates": 5}
    with (
        ModelServer(script) as server,
        open_run(store, problem, **SMALL, **own, **served_by(server)) as session,
    ):
        session.run(steered)
    prompts = rows(store, "select prompt from llm_calls where role = 'propose' order by generation")
    assert [each["prompt"].partition("# Hints from the user")[2].split("\n- ")[1:] for each in prompts] == [
        [],
        ["Try {{ 1 + 1 }}."],
        ["Try {{ 1 + 1 }}.", "Be bold.\n  # Your task"],
        ["Be timid."],
        [],
    ]
    assert [each["generation"] for each in rows(store, "from steering order by request_id")] == [2, 3, 4, 5]
    assert not Inbox(store.run_folder("r")).read()


@pytest.mark.parametrize("lag", [0, 1])
def test_a_resumed_generation_has_the_hints_that_it_began_with(store, problem, lag, monkeypatch):
    listener = Listener()

    def stopped(run_id, number):
        if number == 0:
            evoalloc.hint(run_id, "early", store=store.root)
            return play(run_id, number)
        raise KeyboardInterrupt

    settings = SMALL | {"mutator": "listener", "max_candidates": 3, "lag": lag}
    with suppress(KeyboardInterrupt), open_run(store, problem, **settings) as session:
        session.run(stopped)
    begun = len(list((store.run_folder("r") / "journals").iterdir()))
    assert "It is stopped" in evoalloc.hint("r", "late", store=store.root)
    assert [each["generation"] for each in rows(store, "from steering")] == [None, None]

    with monkeypatch.context() as patch, resume(store, "r") as session:
        patch.setattr(Inbox, "discard", lambda *_: None)  # as after a kill just past each commit
        session.run(play)
    assert sorted(listener.heard) == [(f"g{n}-0", ("early", "late")[: 1 + (n > begun)]) for n in (1, 2, 3)]
    assert len(Inbox(store.run_folder("r")).read()) == len(rows(store, "from steering")) == 2

    with resume(store, "r", [Layer("the test", {"max_candidates": 4})]) as session:
        session.run(play)
    assert listener.heard[-1] == ("g4-0", ("early", "late"))
    assert [each["generation"] for each in rows(store, "from steering order by request_id")] == [1, begun + 1]
    assert not Inbox(store.run_folder("r")).read()


def test_the_command_lists_limits_and_explains(store, problem, cli_here):
    with open_run(store, problem, **SMALL):
        pass
    assert "the built-in mutator reads none" in cli_here("hint", "r", "Sort \x1b[31mfirst.").stdout
    assert "has that hint already" in cli_here("hint", "r", "Sort \x1b[31mfirst.").stdout
    assert cli_here("hint", "r").stdout == "- Sort \\x1b[31mfirst.\n"
    for arguments, cause in {
        ("r", " "): "The hint is empty",
        ("r", "x" * 1990): "the limit is 2,000. Shorten this one, or have it replace",
        ("r", "\udcff"): "not text",
        ("r", "--replace"): "takes the TEXT",
        ("nope", "Sort."): "There is no run nope",
    }.items():
        refused = cli_here("hint", *arguments)
        assert refused.returncode == 2 and cause in refused.stderr
    assert "withdrawn" in cli_here("hint", "r", "--clear").stdout
    assert "no hints" in cli_here("hint", "r").stdout

    def long_hint(letter):
        with suppress(BadInput):
            return evoalloc.hint("r", letter * 600, store=store.root)

    with ThreadPoolExecutor() as pool:
        assert sum(map(bool, pool.map(long_hint, "abcde"))) == 3
    assert len(cli_here("hint", "r").stdout.splitlines()) == 3


def test_a_damaged_request_is_named_and_the_others_count(store, problem, caplog):
    with open_run(store, problem, **SMALL) as session:
        kept = session.inbox.post("hint", "Sort.")
        (session.inbox.folder / "0.hint.json").write_text("{")
    assert [each["request_id"] for each in rows(store, "from steering")] == [kept.request_id]
    assert "0.hint.json is damaged" in caplog.text
