import sys
import venv

import pytest

from evoalloc_core.base.errors import BadInput
from evoalloc_core.evaluation import local
from evoalloc_core.problems.problem import Contract

SINGLE = "def evaluate(path): return 7\n"
EACH = "def evaluate_instance(path, instance): return 1\n"


def test_the_single_form(make_runner):
    runner = make_runner(SINGLE)
    assert runner.describe() == Contract("single")
    assert runner.result("").score == 7


def test_the_instance_form_is_preferred(make_runner):
    runner = make_runner(SINGLE + EACH + "def instances(): return range(2)\ndef holdout(): return [(1, 'a')]")
    assert runner.describe() == Contract("instances", (0, 1), ([1, "a"],))
    assert runner.result("").score == 1


def test_instances_that_name_files_outlive_the_copy(make_runner):
    source = EACH + "import os\ndef instances(): return [os.path.abspath('data/a')]"
    assert make_runner(source).describe().instances == ("data/a",)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "no evaluator at"),
        ("def evaluate(:", r'(?s)"evaluator.py", line 1.*SyntaxError'),
        ("import not_installed", "(?s)not_installed.*evaluation.python"),
        ("import os; os._exit(3)", "code 3"),
        ("x = 1", r"Define evaluate\(program_path\)"),
        ("def instances(): return [1]", "no evaluate_instance"),
        (EACH + "def instances(): return []", "empty"),
        (EACH + "def instances(): return 'abc'", "a list of JSON"),
        (EACH + "def instances(): return [object()]", "not JSON"),
        (EACH + "def instances(): return [float('nan')]", "not JSON"),
        (EACH + "def instances(): return [{1: 2}]", "not JSON"),
        (EACH + "def instances(): return range(10**12)", "over 100,000"),
        (EACH + "def instances(): return [1]\ndef holdout(): 1 / 0", r"(?s)holdout\(\).*ZeroDivision"),
    ],
)
def test_an_unusable_evaluator_is_bad_input(make_runner, source, message):
    with pytest.raises(BadInput, match=message):
        make_runner(source).describe()


def test_a_hang_names_the_deadline(make_runner, monkeypatch):
    monkeypatch.setattr(local, "LOAD_SECONDS", 0)
    with pytest.raises(BadInput, match=r"evaluation\.timeout"):
        make_runner("while True: pass", timeout=0.2).describe()


@pytest.mark.parametrize("python", ["no-such-python", "/", "false", "initial.py"])
def test_a_bad_interpreter_names_the_setting(make_runner, python):
    with pytest.raises(BadInput, match=r"evaluation\.python"):
        make_runner(python=python).describe()


def test_an_interpreter_by_folder_path_or_name(make_runner, tmp_path, monkeypatch):
    folder = tmp_path / "env"
    venv.create(folder, symlinks=True)
    monkeypatch.setenv("PATH", str(folder / "bin"))
    for python in (folder, folder / "bin" / "python", "python3"):
        result = make_runner(python=str(python)).result("import sys; result = {'score': 1, 'at': sys.prefix}")
        assert result.metrics["at"] == str(folder) != sys.prefix
