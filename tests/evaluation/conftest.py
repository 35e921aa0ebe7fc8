import tempfile
import textwrap

import pytest

from evoalloc_core.evaluation.containment import Containment
from evoalloc_core.evaluation.local import LocalRunner
from evoalloc_core.evaluation.runner import Call
from evoalloc_core.problems.problem import Problem
from evoalloc_core.settings.evaluation import EvaluationSettings, SandboxSettings
from tests.support.evaluations import evaluate

RUNS_THE_PROGRAM = """
def instances(): return [0, 1, 2]
def evaluate_instance(path, instance):
    scope = {"i": instance, "result": 1}
    exec(compile(open(path).read(), path, "exec"), scope)
    return scope["result"]
"""


class Harness(LocalRunner):
    def results(self, code, count=1):
        return evaluate(self, textwrap.dedent(code), [Call("search", n, 0, n) for n in range(count)])

    def result(self, code):
        (result,) = self.results(code)
        return result


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    folder = tmp_path / "scratch é"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture
def make_runner(tmp_path, scratch):
    runners = []

    def make(
        evaluator=RUNS_THE_PROGRAM, files=None, workers=1, sandbox=None, stores=(), original=None, **settings
    ):
        folder = tmp_path / f"problem{len(runners)}"
        for name, text in {"initial.py": "", "evaluator.py": evaluator, **(files or {})}.items():
            if text is not None:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_text(text)
        containment = Containment(SandboxSettings(**sandbox or {}), stores, original)
        runners.append(
            Harness(
                Problem("p", folder, "initial.py", ("",)),
                EvaluationSettings(**settings),
                workers,
                containment,
            )
        )
        return runners[-1]

    yield make
    for runner in runners:
        runner.close()
    assert not list(scratch.iterdir())
