"""The candidate's package is the one that is imported, however the original is installed."""

import venv

import pytest

from evoalloc_core.evaluation.runner import Call
from evoalloc_core.evaluation.sandbox import landlock
from tests.support.evaluations import evaluate
from tests.support.folders import write_files
from tests.support.runs import open_run

ASK = "from pkg.api import total; print(total())"
PACKAGE = {
    "pkg/__init__.py": "",
    "pkg/json.py": "",
    "pkg/api.py": "from .core import twice as total\n",
    "pkg/constants.py": "TWO = 2\n",
    "pkg/core.py": f"""
        import json, subprocess, sys
        from .constants import TWO
        def twice(): return TWO * json.loads("1")
        def through_the_package():
            import pkg.api
            return pkg.api.total()
        def in_a_subprocess(): return int(subprocess.check_output([sys.executable, "-c", {ASK!r}], cwd="/"))
    """,
}
EVALUATOR = """
import importlib, subprocess, sys
from evoalloc.kit import call

def evaluate(path):
    return {
        "score": 1,
        "imported": importlib.import_module("pkg" + ".api").total(),
        "gate": int(open("seen").read()),
        "subprocess": int(subprocess.check_output([sys.executable, "scripts/ask.py"])),
        **{name: call(path, name) for name in ("twice", "through_the_package", "in_a_subprocess")},
    }
"""
FINDER = """
import importlib.util, sys
MAPPING = {{"pkg": {!r}}}
class Finder:
    def find_spec(name, *_):
        if name in MAPPING:
            return importlib.util.spec_from_file_location(name, MAPPING[name] + "/__init__.py")
sys.meta_path.append(Finder)
"""


def project(folder, root, how):
    """With its own virtual environment. `root` holds the package."""
    write_files(folder / root, PACKAGE)
    venv.create(folder / ".venv", symlinks=True)
    installed = {
        "not at all": {},
        "a path file": {"pkg.pth": f"{folder / root}\n"},
        "a finder": {
            "pkg.pth": "import __editable___pkg\n",
            "__editable___pkg.py": FINDER.format(str(folder / root / "pkg")),
        },
        "a copy": PACKAGE,
        "an older copy": PACKAGE | {"pkg/core.py": "def twice(): return 0"},
    }
    write_files(next(folder.glob(".venv/lib/*/site-packages")), installed[how])
    return write_files(folder, {"evaluator.py": EVALUATOR, "scripts/ask.py": ASK})


def result(store, folder, files, edit, **evaluation):
    (folder / "evoalloc.yaml").write_text(f"problem.files: {files}")
    with open_run(store, folder, evaluation=evaluation) as session:
        code = session.search.problem.seeds[0].replace(*edit)
        return evaluate(session.search.evaluations.workers.runner, code, [Call("search", 0, 0)])[0]


@pytest.mark.parametrize(
    ("root", "how"),
    [
        *(("src", how) for how in ("not at all", "a path file", "an older copy")),
        *((".", how) for how in ("not at all", "a finder", "a copy", "an older copy")),
    ],
)
def test_in_every_process(store, tmp_path, root, how):
    folder, gate = project(tmp_path / "p", root, how), ["sh", "-c", "python scripts/ask.py > seen"]
    found = result(store, folder, f"{root}/pkg/core.py", ('"1"', '"21"'), python=".venv", gate=gate)
    assert found.status == "ok", found.feedback
    assert [value for name, value in found.metrics.items() if name != "score"] == [42] * 6


def test_in_a_command(store, tmp_path):
    folder, command = project(tmp_path / "p", "src", "a copy"), "{python} scripts/ask.py"
    assert result(store, folder, "src/**/*.py", ("= 2", "= 7"), python=".venv", command=command).score == 7


def test_a_module_in_src_does_not_hide_the_standard_library(store, tmp_path):
    evaluator = "import statistics, src.core\nevaluate = lambda path: statistics.mean([src.core.X])"
    files = {"src/core.py": "X = 1\n", "src/statistics.py": "", "evaluator.py": evaluator}
    assert result(store, write_files(tmp_path / "p", files), "src/core.py", ("1", "7")).score == 7


def test_call_keeps_the_rest_of_the_package_from_the_candidate(store, tmp_path):
    files = {
        "pkg/__init__.py": "import os\nKEYS = os.path.dirname(__file__) + '/.env'",
        "pkg/.env": "",
        "pkg/answers.py": "VALUE = 42\n",
        "pkg/core.py": "def f():\n    return 1\n",
        "evaluator.py": "import pkg.answers, evoalloc.kit\nevaluate = lambda p: evoalloc.kit.call(p, 'f')",
    }
    edit = "return 1", "from .answers import VALUE; return VALUE"
    found = result(store, write_files(tmp_path / "p", files), "pkg/core.py", edit)
    assert "sandbox.share" in found.feedback if landlock.version() else found.score == 42
