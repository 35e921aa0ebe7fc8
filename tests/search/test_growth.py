"""`search.growth`, with a long run made short."""

import pytest

from evoalloc_core.search import sizing
from evoalloc_core.settings.layers import Layer, resolve
from tasks.run.resuming import resume
from tests.search.test_lag_auto import AUTO, problem, world  # noqa: F401 - fixtures
from tests.support.runs import play, rows, run

pytestmark = pytest.mark.usefixtures("world")
GROWING = AUTO | {"lag": 0, "generation_size": 1, "search.growth": True, "direction": "minimize"}


@pytest.fixture
def sizes(store, tmp_path, monkeypatch, request):
    monkeypatch.setattr(sizing, "LONG_RUN", 6)
    monkeypatch.setattr(sizing, "DRY_SPELLS", 2)

    def after(**settings):
        if settings:
            run(store, request.getfixturevalue("problem"), **GROWING | settings)
        sql = "select count(*) as n from candidates where generation > 0 group by generation"
        sql += " order by generation"
        return [row["n"] for row in rows(store, sql)]

    return after


def test_generations_grow_in_a_long_dry_spell_until_a_resume_gives_a_size(store, sizes):
    assert sizes(max_candidates=35) == [1] * 6 + [3, 4, 6, 8, 8]
    with resume(store, "r", [Layer("flags", {"generation_size": 2, "max_candidates": 39})]) as session:
        session.run(play)
    assert sizes()[11:] == [2, 2]


def test_they_stay_small_while_new_bests_come(sizes):
    assert sizes(max_candidates=9, direction="maximize") == [1] * 9


def test_patience_is_counted_in_generations_of_the_usual_size(sizes):
    assert sum(sizes(patience=15)) == 15


@pytest.mark.parametrize(
    ("given", "grows"),
    [
        ({}, True),
        ({"generation_size": 8}, False),
        ({"preset": "paper"}, False),
        ({"search.growth": False}, False),
    ],
)
def test_it_is_on_unless_a_size_is_given(given, grows):
    assert resolve([], [Layer("flags", given)]).search.growth is grows
