"""Patterns in `problem.files`."""

import pytest

from evoalloc_core.base.errors import BadInput
from evoalloc_core.problems.prepare import prepare
from evoalloc_core.settings.layers import Layer
from tests.support.folders import write_files
from tests.support.runs import open_run, run

CODE = "value = 1.0\n"
EVALUATOR = "import runpy\ndef evaluate(path): return runpy.run_path('pkg/core.py')['value']\n"
SOURCES = ("pkg/__init__.py", "pkg/Zoo.py", "pkg/core.py", "pkg/a/deep.py")
FILES = {
    **dict.fromkeys(SOURCES, CODE),
    **dict.fromkeys(["pkg/tests/helper.py", "pkg/test_core.py", "conftest.py", "run_tests.py"], CODE),
    **dict.fromkeys(["pkg/_version.py", "pkg/core.py.orig", ".hidden/x.py", "env/lib/x.py"], CODE),
    **dict.fromkeys(["pkg/a/__init__.py", "env/pyvenv.cfg"], ""),
    "pkg/native.so": "\0ELF",
    "pkg/keys.yaml": "api_key: sk-made-up-for-this-test\n",
    "pyproject.toml": "[tool.pytest.ini_options]\n",
    ".gitignore": "_version.py\n",
    "evaluator.py": EVALUATOR,
}


def prepared(folder, files):
    flags = {"problem": {"files": files}, "evaluation": {"gate": "{python} run_tests.py"}}
    return prepare(str(folder), flags=[Layer("flags", flags)])


@pytest.mark.parametrize(
    ("entries", "files"),
    [
        ("pkg/**/*.py", SOURCES),
        ("**", SOURCES),
        (["pkg/core.py", "pkg/*.py"], ("pkg/core.py", "pkg/__init__.py", "pkg/Zoo.py")),
        (["pkg/**", "!pkg/a", "!**/Z*.py"], ("pkg/__init__.py", "pkg/core.py")),
        (["pkg/tests/*.py", "pkg/test_*.py"], ("pkg/tests/helper.py", "pkg/test_core.py")),
        (["pkg/_version.py", "pkg/a/__init__.py"], ("pkg/_version.py", "pkg/a/__init__.py")),
    ],
)
def test_what_evolves(repository, entries, files):
    assert prepared(repository(FILES), entries).problem.files == files


def test_a_name_that_exists_is_no_pattern(tmp_path):
    write_files(tmp_path, {"a[1].py": CODE, "a1.py": CODE, "evaluator.py": EVALUATOR})
    assert prepared(tmp_path, "a[1].py").problem.files == ("a[1].py",)
    assert prepared(tmp_path, "a[12].py").notes == ("problem.files matches 1 file, 0.0 KB: a1.py.",)


def test_a_linked_folder_is_passed_over(tmp_path):
    write_files(tmp_path, {"pkg/core.py": CODE, "evaluator.py": EVALUATOR})
    (tmp_path / "alias").symlink_to("pkg")
    assert prepared(tmp_path, "*/*.py").problem.files == ("pkg/core.py",)


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ("src/**/*.py", "nothing in .* matches src/"),
        ("pkg", "is a folder. Write a pattern"),
        ("pkg/_v*.py", "pkg/_version.py is ignored by git"),
        ("*.py", "conftest.py is a test; evaluator.py configures or scores"),
        ("!pkg/core.py", "leaves no file"),
        (["pkg/**", "!core.py"], "!core.py names nothing in"),
        ("x" * 300 + "*", "nothing in .* matches xxx"),
        ("big/*", "over 500 files or 2 MB"),
    ],
)
def test_a_useless_pattern_says_why(repository, entries, cause):
    big = dict.fromkeys(["big/a", "big/b"], "x" * 1_100_000) if entries == "big/*" else {}
    with pytest.raises(BadInput, match=cause):
        prepared(repository(FILES | big), entries)


@pytest.mark.parametrize("entry", ["**/*.py", "*.py", "!pkg/a.py", "!**/a.py"])
def test_a_pattern_that_yaml_misreads_is_told_to_use_quotes(tmp_path, entry):
    write_files(tmp_path, {"evoalloc.yaml": f"problem:\n  files:\n    - {entry}\n"})
    with pytest.raises(BadInput, match=r"line 3: .* needs quotes"):
        prepare(str(tmp_path))


def test_seed_from_pairs_files_by_name(store, tmp_path):
    files = {"pkg/core.py": CODE, "pkg/old.py": "old = 2\n", "evaluator.py": EVALUATOR}
    folder = write_files(tmp_path / "p", files | {"evoalloc.yaml": "problem.files: pkg/*.py"})
    best = run(store, folder, allocator="full", budget=8)["best_score"]
    (folder / "pkg/old.py").unlink()
    write_files(folder, {"pkg/added.py": "added = 3\n"})
    with open_run(store, folder, "next", seed_from="r") as session:
        inherited = session.search.problem.unpack(session.search.problem.seeds[1])
    exec(inherited["pkg/core.py"], names := {})
    assert (names["value"], inherited["pkg/added.py"]) == (best, "added = 3\n")
    assert best > 1


def test_the_questions_and_their_judge_never_evolve(tmp_path):
    names = ["prompt.txt", "examples.txt", "judge.py", "evaluator.py"]
    write_files(tmp_path, dict.fromkeys(names, CODE) | {"evoalloc.yaml": "questions: {file: examples.txt}"})
    assert prepared(tmp_path, "*").problem.files == ("prompt.txt",)
    with pytest.raises(BadInput, match=r"lists the questions, examples\.txt"):
        prepared(tmp_path, names[:2])
