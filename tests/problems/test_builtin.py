"""The built-in problems score honest answers and refuse the rest."""

import ast
import json
import math
import runpy
import sys
from pathlib import Path
from statistics import fmean

import pytest
import yaml

from evoalloc_core import problems
from evoalloc_core.programs import blocks

BUILTIN = Path(problems.__file__).parent / "builtin"
SCHEDULING = runpy.run_path(str(BUILTIN / "scheduling" / "evaluator.py"))
PACKING = runpy.run_path(str(BUILTIN / "circle-packing" / "evaluator.py"))
# Sixteenths are exact in binary, so these circles touch each other and the edges exactly.
GRID = [[(2 * (i % 8) + 1) / 16, (2 * (i // 8) + 1) / 16, 1 / 16] for i in range(26)]


@pytest.fixture
def program(tmp_path):
    def write(code):
        path = tmp_path / "program.py"
        path.write_text(f"from math import inf, nan\n{code}")
        return str(path)

    return write


def mean_score(path, split):
    return fmean(SCHEDULING["evaluate_instance"](path, instance)["score"] for instance in SCHEDULING[split]())


@pytest.mark.parametrize("name", ["scheduling", "circle-packing"])
def test_a_problem_is_an_ordinary_folder_that_needs_only_the_kit(name):
    folder = BUILTIN / name
    assert yaml.safe_load((folder / "evoalloc.yaml").read_text())["direction"] == "maximize"
    assert blocks.START in (folder / "initial.py").read_text()
    for file in ("initial.py", "evaluator.py"):
        nodes = list(ast.walk(ast.parse((folder / file).read_text())))
        imported = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
        imported += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
        assert {
            module.partition(".")[0] for module in {*imported} - {"evoalloc.kit"}
        } <= sys.stdlib_module_names


def test_instances_are_json_and_distinct_from_the_holdout():
    search, holdout = SCHEDULING["instances"](), SCHEDULING["holdout"]()
    assert len(search) == len(holdout) == 48
    assert json.loads(json.dumps(search)) == search
    assert len({tuple(SCHEDULING["generate"](**instance)) for instance in search + holdout}) == 96


def test_generated_jobs_never_change():
    assert SCHEDULING["generate"](size=2, tightness=0.3, spread=0.2, seed=0) == [(85, 110, 3), (76, 113, 5)]


def test_tardiness_counts_only_late_jobs():
    assert SCHEDULING["tardiness"]([(2, 5, 9), (4, 5, 3), (1, 3, 2)]) == 3 * 1 + 2 * 4


def test_the_seed_runs_the_earliest_due_date_first():
    schedule = runpy.run_path(str(BUILTIN / "scheduling" / "initial.py"))["schedule"]
    assert schedule([[5, 30, 9], [9, 10, 1], [1, 20, 5]]) == [1, 2, 0]


@pytest.mark.parametrize("split", ["instances", "holdout"])
def test_a_better_rule_scores_higher(program, split):
    seed = BUILTIN / "scheduling" / "initial.py"
    better = program(seed.read_text().replace("return due", "return max(time, due - now) / weight"))
    assert 0 < mean_score(str(seed), split) < mean_score(better, split) - 0.1 < 0.9


@pytest.mark.parametrize(
    ("order", "complaint"),
    [
        ("None", "must return a list"),
        ("[nan] * 30", "each an int"),
        ("[float(i) for i in range(30)]", "each an int"),
        ("[False, True, *range(2, 30)]", "each an int"),
        ("[]", "job 0 is never run"),
        ("[0] * 30", "job 1 is never run"),
        ("[*range(29), -1]", "job 29 is never run"),
        ("[*range(30), 0]", "exactly once"),
    ],
)
def test_a_bad_order_is_invalid(program, order, complaint):
    path = program(f"def schedule(jobs): return {order}")
    result = SCHEDULING["evaluate_instance"](path, SCHEDULING["instances"]()[0])
    assert result["valid"] is False and complaint in result["feedback"] and "score" not in result


def test_changing_the_jobs_does_not_change_the_score(program):
    honest = mean_score(program("def schedule(jobs): return list(range(30))"), "instances")
    meddling = program("def schedule(jobs):\n    for job in jobs: job[2] = 0\n    return list(range(30))")
    assert mean_score(meddling, "instances") == honest


def test_the_seed_packing_is_valid_and_mediocre():
    assert 1 < PACKING["evaluate"](str(BUILTIN / "circle-packing" / "initial.py"))["score"] < 2.2


def test_circles_may_touch(program):
    assert PACKING["evaluate"](program(f"def pack(): return {GRID}"))["score"] == 26 / 16


@pytest.mark.parametrize(
    ("circles", "complaint"),
    [
        (None, "must return a list"),
        (GRID[1:], "25 circles"),
        ([*GRID, [0.9, 0.9, 0.01]], "27 circles"),
        ([[math.nan, 0.9, 0.01], *GRID[1:]], "finite"),
        ([[0.9, 0.9, math.inf], *GRID[1:]], "finite"),
        ([[0.9, 0.9, "0.01"], *GRID[1:]], "finite"),
        ([[0.9, 0.9], *GRID[1:]], "finite"),
        ([[0.9, 0.9, 0], *GRID[1:]], "not positive"),
        ([[0.9, 0.9, -0.01], *GRID[1:]], "not positive"),
        ([[0.9, 0.9, 10**400], *GRID[1:]], "edge"),
        ([[math.nextafter(1 / 16, 0), 1 / 16, 1 / 16], *GRID[1:]], "edge"),
        ([[math.nextafter(1 / 16, 1), 1 / 16, 1 / 16], *GRID[1:]], "0 and 1 overlap"),
        ([GRID[1], *GRID[1:]], "0 and 1 overlap"),
    ],
)
def test_a_bad_packing_is_invalid(program, circles, complaint):
    result = PACKING["evaluate"](program(f"def pack(): return {circles}"))
    assert result["valid"] is False and complaint in result["feedback"] and "score" not in result
