import random
import sys
from collections import Counter

import pytest

from evoalloc_core.allocation.cases import History
from evoalloc_core.records import Candidate
from evoalloc_core.search.archive import admit, choose_parent
from evoalloc_core.search.screen import Screen
from tests.support.runs import SEED
from tests.support.situations import case

PARENT = f"import math\n{SEED}"


def candidate(name, code):
    return Candidate(candidate_id=name, generation=1, slot=0, parent_id=None, code=code, operator="diff")


def members(*scores):
    return [case(n, score=score, unit_scores=(score,)) for n, score in enumerate(scores, 1)]


@pytest.mark.parametrize(
    ("code", "verdict"),
    [
        (PARENT.replace("0.5", "0.6"), "passed"),
        (None, "no_edit"),
        (PARENT.replace("0.5", "(0.5"), "syntax"),
        (PARENT.replace("math", "os"), "frozen"),
        (PARENT.replace("# EVOLVE-BLOCK-END\n", ""), "frozen"),
        (PARENT, "duplicate"),
        (PARENT.replace("+ 1.0", "+1.0  # better"), "duplicate"),
    ],
)
def test_the_screens_verdicts(code, verdict):
    seed = Screen("initial.py").check(candidate("seed", PARENT), None)
    assert Screen("initial.py", [seed]).check(candidate("new", code), PARENT).screen == verdict


def test_the_archive_keeps_the_best_and_of_twins_the_first_and_latest():
    assert [c.candidate_id for c in admit(members(5, 5, 1, 5, 3), 3, 1)] == ["c1", "c4", "c5"]
    assert [c.score for c in admit(members(5, 1, 3), 2, -1)] == [1, 3]


@pytest.mark.parametrize("scale", [1e-9, 1, sys.float_info.max / 4])
@pytest.mark.parametrize(("sign", "favourites"), [(1, {"c3", "c4"}), (-1, {"c1", "c2"})])
def test_better_programs_are_parents_more_often_at_any_scale(scale, sign, favourites):
    archive, rng = members(*(scale * n for n in (1, 2, 3, 4))), random.Random(0)
    chosen = Counter(choose_parent(archive, History(), sign, rng).candidate_id for _ in range(200))
    assert {name for name, _ in chosen.most_common(2)} == favourites
