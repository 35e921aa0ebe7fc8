"""What a coding agent is given, and what becomes of whatever it does."""

import json
import subprocess
import sys
from random import Random

import pytest

from evoalloc_core.base.errors import BadInput, EvoAllocError, Interrupted, Paused
from evoalloc_core.base.journal import MemoryJournal
from evoalloc_core.base.threads import spawn
from evoalloc_core.problems.prepare import prepare
from evoalloc_core.problems.problem import Contract
from evoalloc_core.proposal.coding_agent.copy import ProblemCopy
from evoalloc_core.proposal.coding_agent.process import PROMPT_FILE, filled_in, supervised
from evoalloc_core.proposal.mutator import Assignment, Program
from evoalloc_core.settings.layers import Layer, combine
from tasks.run.resuming import resume
from tests.support.folders import write_files
from tests.support.runs import INSTANCES, SEED, open_run, play, rows, run, write_problem
from tests.support.waiting import until

OUTCOMES = """
    select screen, screen_detail, c.description, code, score, l.status, reply
    from candidates c join llm_calls l using (candidate_id) left join episodes using (candidate_id)
"""


def test_whatever_an_agent_does_becomes_a_candidate_or_a_reason(store, problem, agent, monkeypatch):
    monkeypatch.setenv("SOME_SERVICE_KEY", key := "k-0123456789abcdefgh")
    habits = "flood+edit+leak+detach,crash,idle,tamper,edit+tamper,edit+crash"
    habits += ",delete,link,binary,thaw,garble,comment"
    size = habits.count(",") + 1
    ran = run(
        store, problem, agent=agent(habits), generation_size=size, max_candidates=size, allocator="full"
    )

    found = rows(store, OUTCOMES)
    passed = {row["description"]: row for row in found if row["screen"] == "passed"}
    assert {name: (row["status"], row["score"]) for name, row in passed.items()} == {
        "A slope of 1.0.": ("ok", -19),
        "A slope of 1.25.": ("ok", -17.375),  # by the run's own evaluator
        "A slope of 1.3125.": ("crashed", -16.96875),
    }
    assert "[its edits of evaluator.py, notes.txt are dropped]" in passed["A slope of 1.25."]["reply"]
    assert (
        passed["A slope of 1.0."]["reply"].endswith("[key]") and max(len(r["reply"]) for r in found) < 21_000
    )
    assert {row["screen_detail"] for row in found if row["screen"] == "no_edit"} == {
        "it did not change initial.py; it exited with code 1; it ended with: Not logged in.",
        "it did not change initial.py; it ended with: All is well as it is.",
        "it did not change initial.py; its edits of evaluator.py, notes.txt are dropped",
        "it deleted initial.py",
        "it made initial.py a link, or something else that is no plain file",
        "initial.py is no longer readable UTF-8 text of at most 2 MB",
    }
    assert {"frozen", "syntax", "duplicate"} < {row["screen"] for row in found}
    assert (ran["status"], ran["candidates"], ran["best_score"]) == ("completed", size, -16.96875)

    assert agent.pids and agent.is_gone()
    assert (problem / "initial.py").read_text() == SEED and not (problem / "notes.txt").exists()
    for call in agent.calls:
        assert call["files"].keys() == {"initial.py", "evaluator.py", PROMPT_FILE}
        assert (call["files"]["initial.py"], call["input"]) == (SEED, "")
        assert call["environment"]["SOME_SERVICE_KEY"] == key


def test_an_agent_that_hangs_is_ended_with_all_that_it_started(store, problem, agent):
    settings = agent("stubborn+hang,edit+hang", timeout=2)
    run(store, problem, agent=settings, max_candidates=2, allocator="full")
    idle, edited = rows(store, f"{OUTCOMES} order by screen")
    assert (
        idle["screen_detail"] == "it did not change initial.py; it was stopped after the 2 s of agent.timeout"
    )
    assert (idle["status"], edited["status"], edited["score"]) == ("timeout", "timeout", -18.59375)
    assert len(agent.pids) == 4 and agent.is_gone()


def test_what_a_wrapper_script_started_has_time_to_clean_up(tmp_path):
    inner = "trap 'sleep 0.1; echo Cleaned up.; exit' TERM; touch ready; while :; do sleep 1; done"
    with supervised() as supervisor:
        ending = supervisor.run(
            ["sh", "-c", 'sh -c "$0"; exit', inner], tmp_path, 600, (tmp_path / "ready").exists
        )
    assert (ending.status, ending.output) == ("abandoned", "Cleaned up.\n")


def test_a_killed_run_leaves_nothing_behind_and_pays_for_no_finished_call_again(store, problem, agent):
    settings = {"agent": agent("edit+bill,hang,edit+bill", concurrency=1), "max_candidates": 2}
    script = (
        "import json, sys; from pathlib import Path; from storage.store import Store; "
        "from tests.support.runs import run; "
        "run(Store(Path(sys.argv[1])), sys.argv[2], **json.loads(sys.argv[3]))"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script, store.root, problem, json.dumps(settings)]
    ) as killed:
        try:
            until(lambda: agent.pids)
        finally:
            killed.kill()
    until(agent.is_gone)

    with resume(store, "r") as session:
        session.run(play)
    assert len(agent.calls) == 3
    calls = rows(store, "select status, cost from llm_calls order by all")
    assert [tuple(call.values()) for call in calls] == [("abandoned", None), ("ok", 0.25), ("ok", 0.25)]
    assert rows(store, "select candidates, cost from runs") == [{"candidates": 2, "cost": None}]
    assert rows(store, "from notices where text like '1 of the coding agent''s 3 calls reported no cost%'")


@pytest.mark.parametrize("cause", ["limit", "shutdown"])
def test_a_call_ends_with_its_run(store, problem, agent, cause):
    with open_run(store, problem, agent=agent("edit+hang", concurrency=2), max_time=1000) as session:
        meter = session.search.meter
        running = spawn(lambda: session.run(play), meter.halted)
        until(lambda: len(agent.pids) == 4)
        if cause == "limit":
            meter.earlier_seconds = 1000
        else:
            meter.halted.set()
        assert isinstance(running.exception(), Interrupted if cause == "shutdown" else type(None))
    assert len(agent.calls) == 2 and agent.is_gone()
    assert (meter.spent.agent_calls, session.search.latest.ledger.candidates) == (2, 0)


def test_a_pause_lets_a_call_finish_and_starts_no_other(store, problem, agent):
    settings = {"agent": agent("linger+edit,edit", concurrency=1), "max_candidates": 2}
    with pytest.raises(Paused), open_run(store, problem, **settings) as session:
        running = spawn(lambda: session.run(play), session.search.meter.halted)
        until((waiting := agent.log / "0" / "waiting").exists)
        session.search.meter.pause_requested = lambda: True
        waiting.unlink()
        running.result()
    assert rows(store, "select status from llm_calls") == [{"status": "ok"}]

    with resume(store, "r") as session:
        session.run(play)
    assert rows(store, "select candidates from runs") == [{"candidates": 2}] and len(agent.calls) == 2


def test_the_prompt_has_hints_lessons_and_the_gate(store, problem, agent):
    names = ("propose_system", "propose_diff")
    prompts = {name: f'{{% include "default/{name}.md" %}}\nBe bold.' for name in names}
    settings = {"agent": agent("edit"), "prompts": prompts, "evaluation.gate": "{python} {program}"}
    told = {"hints": ("Try a slope of 3.",), "lessons": ("Steeper lines pay.",)}
    with open_run(store, problem, **settings) as session:
        parent = Program("g0-0", SEED, -22.25, feedback="Too flat.")
        slot = Assignment(candidate_id="g1-0", parent=parent, model="coding-agent", rng=Random(0), **told)
        session.search.propose(slot, MemoryJournal(), 1)
    prompt = agent.calls[0]["files"][PROMPT_FILE]
    for part in ("Try a slope of 3.", "Steeper lines pay.", "Too flat.", "Be bold."):
        assert part in prompt
    assert "Edit it there, in place" in prompt and "python initial.py" in prompt
    assert "SEARCH" not in prompt and "Begin your answer" not in prompt


def test_the_holdout_is_in_neither_the_copy_nor_the_prompt(store, tmp_path, agent, monkeypatch):
    evaluator = INSTANCES.replace("[0.5, 2.5, 20]", "[float(open('data/later.txt').read()), 86420.5]")
    evaluator = evaluator.replace("range(1, 13)", "range(6, 8)")
    settings = "problem: {files: [initial.py, lib/helper.py]}\ndescription: Mind {prompt_file} and $(this).\n"
    problem = write_problem(tmp_path / "line", evaluator=evaluator, settings=settings)
    others = {
        "data/later.txt": "13579.5",
        ".git/x": "13579.5",
        "lib/helper.py": "SHIFT = 0\n",
        "lib/a.md": "A",
    }
    for name, text in others.items():
        (problem / name).parent.mkdir(exist_ok=True)
        (problem / name).write_text(text)
    monkeypatch.setenv("EVOALLOC_STORE", str(store.root))
    monkeypatch.chdir(problem)
    monkeypatch.setenv("PWD", str(problem))
    command = agent("edit+helper,fail,edit", "--task={prompt}", "{files}", share=["lib", "*.py"])
    run(
        store,
        problem,
        agent=command,
        generation_size=1,
        max_candidates=3,
        allocator="full",
        spending={"repair_share": 1},
        search={"islands": 1, "archive_size": 1},
    )

    first, second, repair = agent.calls
    prompt = first["files"].pop(PROMPT_FILE)
    assert first["files"] == {"initial.py": SEED, "lib/helper.py": "SHIFT = 0\n", "lib/a.md": "A"}
    assert first["arguments"] == [f"--task={prompt}", "initial.py", "lib/helper.py"]
    assert "Mind {prompt_file} and $(this)." in prompt and "Score: -22.25" in prompt
    assert "FILE:" not in prompt and "0.5 * x" not in prompt
    assert second["files"]["lib/helper.py"] == "SHIFT = 6\n"
    assert "missing +" in repair["files"]["initial.py"] and "NameError" in repair["files"][PROMPT_FILE]
    everything = json.dumps(agent.calls)
    assert not [text for text in ("13579", "86420", str(problem), str(store.root)) if text in everything]


def test_beside_a_holdout_the_copy_has_the_modules_that_the_program_imports(store, tmp_path, agent):
    problem = write_problem(tmp_path / "p", settings="problem: {files: lib/main.py}")
    (problem / "lib").mkdir()
    for name, text in {
        "__init__": "",
        "main": f"from . import used\n{SEED}",
        "used": "",
        "cases": "",
    }.items():
        (problem / "lib" / f"{name}.py").write_text(text)
    with open_run(store, problem, agent=agent("idle")) as session:
        (copy := session.search.coding_agent.copy).make(tmp_path / "copy", session.search.problem.seeds[0])
    assert {path.name for path in (tmp_path / "copy").rglob("*.*")} == {"__init__.py", "main.py", "used.py"}
    assert "agent.share adds files" in copy.note


def test_what_holds_the_holdout_cannot_be_shared(tmp_path):
    evaluator = (
        "def instances():\n    return [{'question': 'q', 'answer': 1}]\ndef evaluate_instance(p, i): ...\n"
    )
    problem = write_problem(tmp_path / "p", evaluator=evaluator, settings="questions: {holdout: later.csv}")
    (problem / "later.csv").write_text("question,answer\nWhat is left?,2\n")
    prepared, contract = prepare(str(problem)), Contract("instances", holdout=(2,))
    for name in ("evaluator.py", "later.csv", "nothing"):
        settings = combine([Layer("the test", prepared.settings.model_dump() | {"agent.share": name})])
        with pytest.raises(BadInput, match=f"agent.share names {name}, which is no file that the coding"):
            ProblemCopy(prepared.problem, problem, contract, settings)


def test_a_prompt_too_long_for_an_argument_is_left_in_its_file(tmp_path):
    _, pointer, path = filled_in(["agent", "{prompt}", "{prompt_file}"], "é" * 70_000, tmp_path, ())
    assert PROMPT_FILE in pointer and len(pointer) < 100 and path == str(tmp_path / PROMPT_FILE)


def test_an_agent_that_never_edits_is_soon_given_up(store, problem):
    command = ["sh", "-c", "echo Not logged in. >&2; exit 1", "{prompt}"]
    with pytest.raises(EvoAllocError, match=r"(?s)try another agent\.command.*Not logged in"):
        run(store, problem, agent={"command": command})
    assert rows(store, "select status from llm_calls") == [{"status": "crashed"}] * 8


def test_a_command_that_cannot_start_costs_nothing(store, problem, monkeypatch):
    (problem / "evoalloc.yaml").write_text("agent: {command: './agent.sh {prompt}'}")
    with pytest.raises(BadInput, match=r"line/agent\.sh, which is not an executable file"):
        open_run(store, problem)
    monkeypatch.setenv("SOME_SERVICE_KEY", key := "k-0123456789abcdefgh")
    with pytest.raises(BadInput, match="holds the value of one of your keys"):
        open_run(store, problem, agent=f"sh --login={key} {{prompt}}")
    assert not store.run_ids()

    (problem / "agent.sh").write_text("#!/bin/sh\r\n")
    (problem / "agent.sh").chmod(0o755)
    with pytest.raises(EvoAllocError, match=r"agent\.sh cannot be run.*Unix line ends"):
        run(store, problem, max_candidates=1, max_cost=1)
    assert rows(store, "select cost from runs") == [{"cost": 0}]

    (problem / "agent.sh").write_text("#!/bin/sh\n")
    with pytest.raises(EvoAllocError, match="reported no cost"), resume(store, "r") as session:
        session.run(play)


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("claude -p", "put {prompt} or {prompt_file} among its arguments"),
        ("cat {prompt_file} | claude", "no shell runs the command"),
        ("[claude, {prompt}]", "put each placeholder in quotes"),
        ("claude '{prompt}", "no closing quotation"),
        ("aider {prompt} --file={files}", "must stand alone"),
        ("/bin/bash -lc 'claude -p \"{prompt}\"'", "the shell would run the prompt's text"),
        ("aider --api-key openai=hush {prompt}", "in an environment variable"),
        ("env OPENAI_API_KEY=hush aider {prompt}", "in an environment variable"),
    ],
)
def test_a_bad_command_is_refused(command, said):
    with pytest.raises(BadInput) as refusal:
        combine([Layer.from_assignment(f"agent.command={command}")])
    assert said in str(refusal.value) and "hush" not in str(refusal.value)


def test_what_is_shared_is_named_by_the_same_patterns_as_the_program(tmp_path):
    problem = write_problem(tmp_path / "p", settings="agent: {share: ['tests/**/*.py', '*.csv']}")
    shared = ["a.csv", "tests/test_a.py", "tests/unit/test_b.py"]
    prepared = prepare(str(write_files(problem, dict.fromkeys([*shared, "data/holdout.csv"], ""))))
    copy, made = (
        ProblemCopy(prepared.problem, problem, Contract("instances", holdout=(2,)), prepared.settings),
        tmp_path / "c",
    )
    copy.make(made, prepared.problem.seeds[0])
    found = {str(path.relative_to(made)) for path in made.rglob("*") if path.is_file()}
    assert found == {"initial.py", *shared}
