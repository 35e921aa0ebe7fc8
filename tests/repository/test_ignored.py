"""What git ignores is left out of a run's copy, unless the problem needs it."""

import subprocess

import pytest

from evoalloc_core.base.errors import BadInput
from evoalloc_core.evaluation import ignored
from evoalloc_core.problems.prepare import prepare
from evoalloc_core.settings.layers import Layer
from tests.support.folders import write_files
from tests.support.runs import open_run

PROBLEM = {"initial.py": "value = 1\n", "evaluator.py": "def evaluate(path): return 1\n"}


def left_out(folder, **flags):
    prepared = prepare(str(folder), flags=[Layer("flags", flags)])
    return ignored.survey(prepared.problem, prepared.settings, store=folder / "store")[0].ignored


def test_git_decides_in_subfolders_and_in_repositories_inside(repository):
    files = {f"task/{name}": text for name, text in PROBLEM.items()}
    files |= dict.fromkeys(["task/a.log", "task/kept.log", "task/out/x", "task/é/b.tmp", "task/c.tmp"], "")
    folder = repository(files | {".gitignore": "*.log\nout/\n", "task/é/.gitignore": "*.tmp\n"})
    subprocess.run(["git", "add", "-f", "task/kept.log"], cwd=folder, check=True)
    repository({".gitignore": "*.o\n", "x.o": "", "y.log": ""}, "my repo/task/vendor")
    assert left_out(folder / "task") == ("a.log", "out", "vendor/x.o", "é/b.tmp")


def test_all_is_copied_where_git_has_no_say(repository, tmp_path, monkeypatch):
    files = PROBLEM | {".gitignore": "*.log\nscratch/\n", "a.log": ""}
    folder = repository(files)
    assert left_out(folder) == ("a.log",)
    assert left_out(write_files(tmp_path / "plain", files)) == ()
    assert left_out(write_files(folder / "scratch", files)) == ()
    assert left_out(write_files(folder / "scratch/deeper", files)) == ()
    monkeypatch.setenv("PATH", str(tmp_path))
    assert left_out(folder) == ()


@pytest.mark.parametrize(
    ("needed", "files", "flags"),
    [
        ("evaluator.py", {}, {}),
        ("initial.py", {}, {}),
        ("my data.csv", {"evaluator.py": "open('my data.csv')"}, {}),
        ("data/7.csv", {"evaluator.py": "os.listdir(HERE / 'data')", "data/README": ""}, {}),
        ("case7.txt", {"evaluator.py": "open(f'case{n}.txt')"}, {}),
        ("7.npy", {"evaluator.py": "import helper", "helper.py": "glob('*.npy')"}, {}),
        ("7.npy", {"evaluator.py": "load(str(n) + '.npy')"}, {}),
        ("in-7-b", {"evaluator.py": "open('in-%d-%s' % key)"}, {}),
        ("case_7.in", {"evaluator.py": "name.startswith('case')"}, {}),
        ("sets/a/7.npy", {"evaluator.py": "HERE.rglob('*.npy')"}, {}),
        ("berlin.tsp", {"evaluator.py": "open('index.txt')", "index.txt": "berlin\n"}, {}),
        ("secret_7.txt", {"evaluator.py": "open(f'secret_{n}.txt')"}, {}),
        ("token.json", {"evaluator.py": "open('token.json')"}, {}),
        (
            "lib/maps/7",
            {"evaluator.py": "import lib", "lib/__init__.py": "Path(__file__).parent / 'maps'"},
            {},
        ),
        ("generated.py", {"evaluator.py": "import generated"}, {}),
        ("pkg/_fast.cpython-311.so", {"pkg/__init__.py": ""}, {}),
        ("a.csv", {"evaluator.py": "import pkg", "pkg/__init__.py": "f('build', 'a.csv')"}, {}),
        ("libx.a", {"go.sh": "make", "Makefile": "all:\n\tcc libx.a"}, {"evaluation": {"gate": "sh go.sh"}}),
        ("node_modules/x/index.js", {}, {"evaluation": {"command": "node judge.js"}}),
        ("7.txt", {}, {"evaluation": {"command": "cat {instance}", "instances": ["7.txt"]}}),
        ("weights/7.bin", {}, {"problem": {"include": "weights/7.bin"}}),
        ("deep/er/7.bin", {"deep/er/README": ""}, {"problem": {"include": "**/*.bin"}}),
    ],
)
def test_what_the_problem_uses_is_copied(repository, needed, files, flags):
    folder = needed.partition("/")[0]
    name = needed if any(name.startswith(f"{folder}/") for name in files) else folder
    rules = {".gitignore": f"/{name}\nbuild/\n", "build/x": "", "initial.py": '"""See build."""'}
    assert left_out(repository({needed: ""} | PROBLEM | rules | files), **flags) == ("build",)


def test_a_secret_is_not_copied_by_chance(repository):
    names = ["a.json", "credentials.json", "results/x"]
    evaluator = "glob('*.json')\nraise ValueError('no results')"
    files = dict.fromkeys(names, "") | {"evaluator.py": evaluator, ".gitignore": "*.json\nresults"}
    assert left_out(repository(PROBLEM | files)) == ("credentials.json", "results")


def test_a_seed_that_misses_an_ignored_file_is_told_the_way_out(repository, store):
    evaluator = "SIZE = int(open('eulav'[::-1]).read())\ndef evaluate(path): return SIZE"
    files = {"evaluator.py": f"{evaluator}\nKEYS = '.env'", "value": "3", "junk": "", ".env": "KEY=made-up"}
    folder = repository(PROBLEM | files | {".gitignore": "[vj]*\n.env"})
    with pytest.raises(BadInput, match=r"lacks what git ignores: junk, value\. .* problem\.include"):
        open_run(store, folder)
    with open_run(store, write_files(folder, {"evoalloc.yaml": "problem.include: [value, .env]"})) as session:
        assert "not copied: junk." in session.opening_notices[0].text
    copied = {path.name for path in (store.run_folder("r") / "problem").iterdir()}
    assert copied == {*PROBLEM, "value", ".gitignore", "evoalloc.yaml"}
