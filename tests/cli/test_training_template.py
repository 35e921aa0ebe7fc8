"""The template `training`, with the built-in mutator."""

import math

import pytest

from evoalloc_core.analysis.check import check_problem
from evoalloc_core.base.errors import BadInput
from evoalloc_core.evaluation import planning
from tests.support.runs import open_run, rows, run


@pytest.fixture
def folder(cli_here, tmp_path):
    assert cli_here("init", "t", "--template", "training").returncode == 0
    return tmp_path / "t"


def test_it_improves_as_written_and_stops_poor_runs_early(store, folder, monkeypatch):
    monkeypatch.setattr(planning, "JITTER", math.inf)  # epochs are equal work, however busy the machine
    row = run(store, folder, max_candidates=16, generation_size=4)
    assert row["best_score"] < 0.9 * row["seed_score"]
    (saved,) = rows(store, "from savings")
    assert saved["stopped_early"] >= 2


def test_a_candidate_cannot_get_at_the_validation_targets(store, folder):
    forged = "def train(*data):\n    from evaluator import data\n    return data(4096, seed=2)[1]\n"
    (folder / "train.py").write_text(forged)
    with open_run(store, folder) as session, pytest.raises(BadInput, match="evaluator"):
        check_problem(session.search)


def test_what_a_candidate_reports_is_not_its_score(store, folder):
    forged = (
        "from evoalloc.kit import report\ndef train(*data):\n    report(0)\n    return 0 * data[-1][:, 0]\n"
    )
    (folder / "train.py").write_text(forged)
    with open_run(store, folder) as session:
        assert check_problem(session.search).seed_score > 0.9
