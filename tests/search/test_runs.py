"""Whole runs with the built-in mutator."""

import pytest

from evoalloc_core.base.errors import BadInput
from tests.support.runs import INSTANCES, SEED, rows, run, search_of, write_problem

FLAT = "def evaluate(path):\n    return 1.0\n"


@pytest.fixture
def line(tmp_path):
    return write_problem(tmp_path / "line")


@pytest.mark.parametrize("lag", [0, 2])
def test_workers_do_not_change_the_search(store, line, lag):
    for workers in (1, 4):
        row = run(
            store,
            line,
            f"w{workers}",
            workers=workers,
            lag=lag,
            budget=12,
            generation_size=4,
            max_candidates=24,
        )
        assert row["work"] <= 12
    search = search_of(store, "w1")
    assert search == search_of(store, "w4")
    assert {"STOP", "CONTINUE_TO_FULL"} <= {decision["action"] for decision in search["decisions"]}


@pytest.mark.parametrize("lag", [0, 2])
@pytest.mark.parametrize(
    ("limit", "value", "total"),
    [("budget", 5.5, "work"), ("full_evals", 5, "full_evals"), ("max_candidates", 7, "candidates")],
)
def test_a_limit_on_work_or_counts_is_used_up_and_never_passed(store, line, limit, value, total, lag):
    row = run(store, line, allocator="full", generation_size=3, lag=lag, **{limit: value})
    assert (row["status"], row["stop_reason"]) == ("completed", limit)
    assert value - 1 < row[total] <= value


def test_patience_counts_generations_with_no_new_best(store, tmp_path):
    row = run(store, write_problem(tmp_path / "flat", evaluator=FLAT), patience=3, generation_size=2)
    assert (row["stop_reason"], row["generations"], row["best_id"]) == ("patience", 3, "g0-0")


@pytest.mark.parametrize(("limit", "value"), [("max_time", "1ms"), ("target", -1000)])
def test_a_limit_that_is_met_at_once_still_scores_the_seed(store, line, limit, value):
    row = run(store, line, **{limit: value})
    assert (row["stop_reason"], row["candidates"], row["work"], row["best_score"]) == (limit, 0, 0, -22.25)


def test_minimising_a_loss_is_the_same_search_as_maximising_its_negative(store, line, tmp_path):
    loss = write_problem(tmp_path / "loss", evaluator=INSTANCES.replace("-abs", "abs"))
    up = run(store, line, "up", target=-18, max_candidates=64)
    down = run(store, loss, "down", target=18, max_candidates=64, direction="minimize")
    assert (down["stop_reason"], down["best_id"], down["work"]) == ("target", up["best_id"], up["work"])
    assert down["best_score"] == -up["best_score"] <= 18


@pytest.mark.parametrize("direction", ["maximize", "minimize"])
def test_a_failed_candidate_is_never_best_or_a_parent(store, tmp_path, direction):
    boast = {"score": 1e9 if direction == "maximize" else -1e9, "valid": False}
    evaluator = f"def evaluate(path):\n    return 1.0 if open(path).read() == {SEED!r} else {boast}\n"
    problem = write_problem(tmp_path / "strict", evaluator=evaluator)
    row = run(store, problem, direction=direction, budget=4, generation_size=2)
    assert (row["best_id"], row["best_score"]) == ("g0-0", 1)
    found = rows(store, "select distinct parent_id, outcome, score from cases")
    assert found == [{"parent_id": "g0-0", "outcome": "invalid", "score": None}]


def test_a_seed_that_fails_is_bad_input(store, tmp_path):
    with pytest.raises(BadInput, match="ZeroDivisionError"):
        run(store, write_problem(tmp_path / "line", seed=SEED.replace("0.5", "1 / 0")))
