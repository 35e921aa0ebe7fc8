"""What Prefect's UI can show of a command-line run while it goes."""

import json
import logging

import httpx

from evoalloc_core.budget.ledger import Ledger
from evoalloc_core.search.generation import Generation
from flows import artifacts, evolve  # noqa: F401 - defining a flow sets up Prefect's logging
from flows.log import spent_in_words
from flows.pages import Pages
from tests.support.runs import open_run, play, write_problem
from tests.support.ui import until


def test_progress_moves_within_a_generation_and_each_has_a_line_in_the_log(
    cli_here, tmp_path, prefect_url, monkeypatch, caplog
):
    def post(table, **conditions):
        asked = {table: {name: {"any_": [value]} for name, value in conditions.items()}}
        return httpx.post(f"{prefect_url}/{table}/filter", json=asked, trust_env=False, timeout=60).json()

    def progress():
        return [each["data"] for each in post("artifacts", key="watched-progress")]

    def once_shown(generation, evaluate=Generation.evaluate):
        if generation.number == 0:  # so nothing has been committed yet
            until(lambda: "**Now** evaluate" in "".join(progress()))
        return evaluate(generation)

    monkeypatch.setattr(artifacts, "PAUSE", 0.1)
    monkeypatch.setattr(Generation, "evaluate", once_shown)
    caplog.set_level(logging.WARNING, "prefect")  # as on the command line
    limits = "--max-candidates", 2, "--allocator", "full", "--seed", 1
    problem = write_problem(tmp_path / "problem")
    done = cli_here("run", problem, "--run-id", "watched", *limits, "--json", server=prefect_url)
    assert json.loads(done.stdout)["generations"] == 1

    (final,) = progress()
    assert "2 proposed" in final and "**Now**" not in final
    (flow_run,) = post("flow_runs", name="watched")
    seeds, first = (log["message"] for log in post("logs", flow_run_id=flow_run["id"]))
    assert seeds.startswith("Generation 0") and "best -22.25 (g0-0)" in seeds
    assert first.startswith("Generation 1") and "2 evaluated in full · work 2.0" in first


def test_the_log_gives_the_cost_of_a_coding_agent_that_counts_no_tokens():
    assert spent_in_words(Ledger(work=2, agent_calls=1, cost=0.5), 9) == "work 2.0 of 9 · $0.50"
    assert spent_in_words(Ledger(agent_calls=1, unpriced=1), None) == "work 0.0 · price unknown"


def test_a_program_too_long_for_its_artifact_shows_the_files_that_changed(store, tmp_path):
    problem = write_problem(tmp_path / "problem")
    (problem / "notes.txt").write_text("A long file.\n" * 5000)
    settings = {"problem.files": ["initial.py", "notes.txt"], "allocator": "full", "max_candidates": 4}
    with open_run(store, problem, **settings) as session:
        session.run(play)
        shown = {page.topic: page.content for page in Pages(session).render()}["best-program"]
    assert "changes 1 of the seed's 2 files" in shown and "def f(x)" in shown and "A long" not in shown
