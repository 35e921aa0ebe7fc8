"""Whole runs with constraints, and with several objectives."""

import json

import pytest

from evoalloc.terminal.check import CheckReport
from evoalloc_core.analysis.check import check_problem
from evoalloc_core.analysis.replay.playback import replay, replay_settings
from evoalloc_core.base.errors import BadInput
from evoalloc_core.problems.prepare import prepare
from evoalloc_core.settings.layers import Layer
from storage.store import Store
from tasks.run.resuming import resume
from tasks.run.state import stored_trace
from tasks.run.warm_start import with_seeds_from
from tests.support import scripted
from tests.support.model_server import ModelServer
from tests.support.runs import open_run, play, rows, run, write_problem

EVALUATOR = """\
import runpy

def instances():
    return list(range(1, 17))

def evaluate_instance(program_path, x):
    y = runpy.run_path(program_path)["f"](x)
    return {"error": abs(y - (3 * x + 7)), "size": abs(y), "overshoot": max(0, y - 20)}
"""
TWO = {"evaluation.objectives": {"error": "minimize", "size": "minimize"}}
ERROR = {"evaluation.objective": "error", "direction": "minimize"}


@pytest.fixture(scope="module")
def problem(tmp_path_factory):
    return write_problem(tmp_path_factory.mktemp("problem"), evaluator=EVALUATOR)


@pytest.fixture(scope="module")
def two(problem, tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("two"))
    run(store, problem, max_candidates=32, **TWO)
    return store


def points(store, through=99):
    scored = rows(store, f"from episodes where score is not null and generation <= {through}")
    return {row["candidate_id"]: (row["score"], json.loads(row["metrics"])["size"]) for row in scored}


def undominated(found):
    return {
        p for p in found.values() if not any(q != p and q[0] <= p[0] and q[1] <= p[1] for q in found.values())
    }


def test_the_view_has_the_front_and_the_best_leads_it(two):
    front, (row,) = rows(two, "from pareto order by score"), rows(two, "from runs")
    assert {(m["objectives"]["error"], m["objectives"]["size"]) for m in front} == undominated(points(two))
    assert len(front) > 3
    assert [member["candidate_id"] for member in front] == row["front"]
    assert (row["best_id"], row["direction"]) == (row["front"][0], "minimize")


def test_parents_come_from_the_front(two):
    every = points(two)
    for child in rows(two, "select generation, parent_id from candidates where generation > 0 group by all"):
        assert every[child["parent_id"]] in undominated(points(two, child["generation"] - 1))


def test_a_worse_score_is_let_through_for_its_trade_off_and_a_dominated_one_is_stopped(two):
    assert rows(two, "from episodes where outcome = 'new_best' and cause = 'strategy' and score > best_score")
    stopped = rows(two, "from decisions where action = 'STOP' and reason != 'It failed.'")
    assert stopped
    assert all("chance to join the front" in decision["reason"] for decision in stopped)


def test_a_resumed_run_keeps_its_front(problem, store):
    run(store, problem, max_candidates=8, **TWO)
    for changed in ({"error": "min", "size": "max"}, {"size": "min", "error": "min"}):
        with pytest.raises(BadInput, match=r"evaluation.objectives"):
            resume(store, "r", [Layer("the test", {"evaluation.objectives": changed})])
    before = set(rows(store, "from runs")[0]["front"])
    with resume(store, "r", [Layer("the test", {"max_candidates": 16})]) as session:
        assert set(session.search.latest.front) == before
        session.run(play)
    assert {tuple(m["objectives"].values()) for m in rows(store, "from pareto")} == undominated(points(store))


def test_the_summary_lists_the_front_and_a_new_run_starts_from_it(two, problem, cli_here):
    shown = cli_here("show", "r", "--store", two.root)
    front = json.loads(cli_here("show", "r", "--json", "--store", two.root).stdout)["front"]
    assert f"{len(front)} programs" in shown.stdout
    assert all(member["candidate_id"] in shown.stdout for member in (front[0], front[-1]))
    seeds = with_seeds_from(two, "r", prepare(str(problem)).problem).seeds
    members = rows(two, "select code from pareto join candidates using (candidate_id) order by score")
    assert {members[0]["code"], members[-1]["code"]} <= set(seeds)


def test_a_candidate_that_breaks_a_constraint_is_never_best(problem, store):
    row = run(store, problem, max_candidates=16, **ERROR, **{"evaluation.constraints": ["overshoot <= 0"]})
    broke = rows(store, "from episodes where violation is not null")
    assert broke
    assert all(each["outcome"] == "invalid" and "`overshoot <= 0`" in each["feedback"] for each in broke)
    causes = rows(store, "select cause from failures where cause like '%constraint%'")
    assert causes == [{"cause": "It breaks the constraint `overshoot <= 0`"}]
    (best,) = rows(store, f"from episodes where candidate_id = '{row['best_id']}'")
    assert json.loads(best["metrics"])["overshoot"] == 0
    assert row["best_score"] < row["seed_score"]


def test_a_search_finds_its_way_from_a_seed_that_breaks_one(problem, store):
    settings = ERROR | {"evaluation.constraints": "mean(size) >= 20", "generation_size": 4}
    with pytest.raises(BadInput, match=r"No program has kept to evaluation.constraints"):
        run(store, problem, max_candidates=1, **settings)
    with resume(store, "r", [Layer("the test", {"max_candidates": 24})]) as session:
        session.run(play)
    (best,) = rows(store, "select metrics from episodes, runs where candidate_id = best_id")
    assert json.loads(best["metrics"])["size"] >= 20
    assert rows(store, "from notices where text like '%looks for a program within the constraints%'")


def test_a_misnamed_metric_stops_at_the_seed_with_no_model_asked(problem, store):
    with ModelServer(scripted.script) as server, pytest.raises(BadInput, match=r"no `sise`.*error, size"):
        run(store, problem, **ERROR, **scripted.served_by(server), **{"evaluation.constraints": "sise < 1"})
    assert not server.requests


def test_check_shows_the_objectives_and_goes_on_from_a_seed_that_breaks_a_constraint(problem, store, capsys):
    settings = TWO | {"evaluation.constraints": "size >= 2", "evaluation.aggregate": "median"}
    with open_run(store, problem, **settings) as session:
        CheckReport(session.search, check_problem(session.search), []).show()
    shown = " ".join(capsys.readouterr().out.split())
    assert "scores 27.25 in `error`, to minimize and 5.25 in `size`, to minimize" in shown
    assert "It breaks the constraint `size >= 2`, with 1.5 on its worst instance. A run first looks" in shown
    assert "cannot pay here: with several objectives" in shown


def test_models_are_told_of_objectives_and_constraints(problem, store):
    settings = TWO | scripted.ALWAYS_ASKED | {"evaluation.constraints": "overshoot < 99"}
    with ModelServer(scripted.script) as server:
        run(store, problem, max_candidates=8, **settings, **scripted.served_by(server))
    proposing, deciding = (
        next(r for r in server.requests if r.schema == name) for name in (None, "decision")
    )
    assert "minimize `error`, which is the score; minimize `size`." in proposing.system
    assert "`overshoot < 99`" in proposing.system
    assert "a lower `size`" in deciding.system
    assert "The front: [[27.25, 5.25]]" in deciding.user


def test_a_replay_goes_by_the_score(two):
    settings = replay_settings([Layer("the test", {"allocator": "full"})])
    figures = replay(stored_trace(two, "r"), settings).figures
    assert figures.found == figures.new_bests > 0
