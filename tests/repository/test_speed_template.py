"""`evoalloc init --template speed`, in an empty folder and in a project."""

import pytest
import yaml

from evoalloc.commands.init import init
from evoalloc_core.base.errors import BadInput
from evoalloc_core.evaluation.runner import Call
from storage.store import Store
from tests.support.evaluations import evaluate
from tests.support.folders import write_files
from tests.support.runs import open_run

WRAPPED = """
plain, seen = close_pairs, []
def close_pairs(points, radius):
    pairs, is_timed = plain(points, radius), len(points) > 200
    BODY
    return pairs
"""
UNITTEST, PYTEST = "import unittest\n", "def test_it(): pass\n"


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    """Two rounds on one input, of the example with this text appended."""
    root = tmp_path_factory.mktemp("speed")
    init(root / "p", "speed")
    with open_run(Store(root / "store"), root / "p") as session:
        seed, evaluations = session.search.problem.seeds[0], session.search.evaluations
        calls = [Call("search", 0, n, instance=evaluations.contract.instances[0]) for n in range(2)]
        yield lambda text: evaluate(evaluations.workers.runner, seed + text, calls)[-1]


def test_a_correct_candidate_is_timed_and_profiled(measured):
    found = measured("ONE_MORE_LINE = True")
    assert (found.status, found.isolated) == ("ok", True)
    assert "close_pairs in neighbours.py: " in found.feedback


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("pairs.reverse()", "FAIL: test_it_agrees"),
        ("if is_timed: pairs.pop()", "differs from the original code's"),
        ("if is_timed: return iter(pairs)", "cannot be compared"),
    ],
)
def test_a_wrong_or_lazy_result_fails(measured, body, cause):
    found = measured(WRAPPED.replace("BODY", body))
    assert found.score is None
    assert cause in found.feedback


def test_nothing_that_is_cached_lasts_until_the_next_call(measured):
    remembering = """if is_timed:
        import os, tempfile
        assert not seen
        seen.append(points)
        os.mkdir(os.path.expanduser("~/cache"))
        os.mkdir(tempfile.gettempdir() + "/other")"""
    assert measured(WRAPPED.replace("BODY", remembering)).status == "ok"


@pytest.mark.parametrize("name", ["test_neighbours.py", "benchmark.py", "evaluator.py"])
def test_a_candidate_that_edits_what_judges_it_fails_the_gate(measured, name):
    assert f"{name} was changed while the gate ran" in measured(f"open({name!r}, 'w').close()").feedback


def test_a_gate_may_write_a_test_itself(store, tmp_path):
    files = {"initial.py": "x = 1\n", "test_it.py": "", "evaluator.py": "def evaluate(path): return 1"}
    gate = ["cp", "{program}", "test_it.py"]
    with open_run(store, write_files(tmp_path / "p", files), evaluation={"gate": gate}) as session:
        assert (
            evaluate(session.search.evaluations.workers.runner, "x = 2", [Call("search", 0, 0)])[0].score == 1
        )


def guessed(folder):
    init(folder, "speed")
    settings = yaml.safe_load((folder / "evoalloc.yaml").read_text())
    return settings["problem"] | settings["evaluation"]


@pytest.mark.parametrize(
    ("files", "code", "gate"),
    [
        ({"src/pkg/__init__.py": "", "tests/test_a.py": PYTEST}, "src/pkg/**/*.py", "pytest -xq --tb=short"),
        (
            {"pkg/__init__.py": "", "pkg/tests.py": PYTEST},
            "pkg/**/*.py",
            "pytest -xq --tb=short pkg/tests.py",
        ),
        ({"lib/pkg/__init__.py": "", "test_a.py": UNITTEST}, "lib/pkg/**/*.py", "unittest --failfast"),
        ({"one.py": "", "tests/test_a.py": UNITTEST}, "one.py", "unittest discover tests --failfast"),
        ({"src/one.py": ""}, "src/one.py", ""),
    ],
)
def test_the_code_the_tests_and_the_environment_are_guessed(repository, files, code, gate):
    others = ["setup.py", "docs/conf.py", "out/pkg/__init__.py", ".venv/pyvenv.cfg"]
    found = guessed(repository(dict.fromkeys(others, "") | files | {".gitignore": "out"}))
    assert (found["files"], " ".join(found["gate"][2:]), found["python"]) == ([code], gate, ".venv")


def test_a_coding_agent_gets_the_tests_and_not_the_benchmark(tmp_path):
    names = ["pkg/__init__.py", "pkg/test_a.py", "tests/unit/test_b.py", "conftest.py", "setup.cfg", "a.csv"]
    init(write_files(tmp_path, dict.fromkeys(names, "")), "speed")
    settings = yaml.safe_load((tmp_path / "evoalloc.yaml").read_text())
    assert settings["agent.share"] == ["conftest.py", "pkg", "setup.cfg", "tests"]


def test_a_project_keeps_its_files_and_needs_only_a_benchmark(store, tmp_path, monkeypatch):
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    own = {"src/pkg/__init__.py": "def f(x): return 2 * x\n", "benchmark.py": "mine", "evaluator.py": "mine"}
    folder = write_files(tmp_path / "p", own)
    init(folder, "speed")
    assert {name: (folder / name).read_text() for name in own} == own
    with pytest.raises(BadInput, match=r"evoalloc\.yaml exists already"):
        init(folder, "speed")
    with pytest.raises(BadInput, match=r"Write make_input\(\) and run\(\) in evoalloc_benchmark\.py"):
        open_run(store, folder)
    written = "import pkg\nmake_input = lambda rng: rng.random()\nrun = pkg.f\n"
    (folder / "evoalloc_benchmark.py").write_text(written)
    with open_run(store, folder) as session:
        assert len({each["result"] for each in session.search.evaluations.contract.instances}) == 4
