import pytest

from evoalloc_core.records.tables import Candidate
from evoalloc_core.screening.screen import Screen
from tests.support.runs import SEED

PARENT = f"import math\n{SEED}"


def candidate(name, code):
    return Candidate(candidate_id=name, generation=1, slot=0, parent_id=None, code=code, operator="diff")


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
