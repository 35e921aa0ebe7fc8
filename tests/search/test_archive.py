import random
import sys
from collections import Counter, defaultdict

import pytest

from evoalloc_core.allocation.cases import History
from evoalloc_core.search.archive import Archive
from evoalloc_core.settings.search import SearchSettings
from tests.support.situations import case


def archive_of(*scores, sign=1, metrics=None, also=(), **settings):
    history = History()
    measured = metrics or [{}] * len(scores)
    history.extend(
        case(n, score=score, unit_scores=(score,), metrics=own)
        for n, (score, own) in enumerate(zip(scores, measured, strict=True), 1)
    )
    history.extend(also)
    return Archive(SearchSettings(**{"islands": 1} | settings), sign, history, defaultdict(str))


def filled(archive, count):
    return archive.admit((), {f"c{n + 1}": None for n in range(count)}, migrate=False)[0]


def parents(archive, count):
    members, rng = archive.members(filled(archive, count)), random.Random(0)
    return Counter(archive.parent(members, rng).candidate_id for _ in range(400))


def test_it_keeps_the_best_and_of_twins_the_first_and_latest():
    assert filled(archive_of(5, 5, 1, 5, 3, archive_size=3), 5) == ("c1", "c4", "c5")
    assert filled(archive_of(5, 1, 3, sign=-1, archive_size=2), 3) == ("c2", "c3")


@pytest.mark.parametrize("scale", [1e-9, 1, sys.float_info.max / 4])
@pytest.mark.parametrize(("sign", "favourites"), [(1, {"c3", "c4"}), (-1, {"c1", "c2"})])
def test_better_programs_are_parents_more_often_at_any_scale(scale, sign, favourites):
    chosen = parents(archive_of(*(scale * n for n in (1, 2, 3, 4)), sign=sign), 4)
    assert {name for name, _ in chosen.most_common(2)} == favourites


def test_a_parent_that_was_tried_often_gives_way():
    children = [case(n, None, parent_id="c4") for n in range(10, 19)]
    chosen = parents(archive_of(1, 2, 3, 4, also=children), 4)
    assert chosen["c3"] > 5 * chosen["c4"] > 0


def test_islands_stay_apart_until_the_best_migrate():
    archive = archive_of(1, 2, 3, 4, islands=2)
    apart = archive.admit((), {"c1": None, "c2": 0, "c3": 1, "c4": 1}, migrate=False)
    assert apart == (("c2", "c1"), ("c4", "c3", "c1"))
    assert archive.admit(apart, {}, migrate=True) == (("c4", "c2", "c1"), ("c4", "c3", "c2", "c1"))


def test_diversity_keeps_and_breeds_a_weak_program_that_is_different():
    scores, metrics = (9, 8, 7, 1), [{"ms": 100}, {"ms": 98}, {"ms": 99}, {"ms": 2}]
    assert "c4" not in filled(archive_of(*scores, metrics=metrics, archive_size=3), 4)
    diverse = archive_of(*scores, metrics=metrics, archive_size=3, diversity=("ms",))
    assert filled(diverse, 4) == ("c1", "c2", "c4")
    assert parents(diverse, 4)["c4"] > 30
