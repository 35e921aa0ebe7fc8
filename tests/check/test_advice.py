"""What `check` prints, applied as printed to evaluators in the peers' styles."""

import math
import re
import shlex
from contextlib import closing
from pathlib import Path
from statistics import fmean

import pytest
import yaml

from evoalloc.terminal.check import CheckReport
from evoalloc_core.analysis.check import check_problem
from evoalloc_core.evaluation.local import LocalRunner
from evoalloc_core.evaluation.runner import Call
from evoalloc_core.problems.prepare import prepare
from evoalloc_core.settings.layers import Layer
from tests.support.runs import open_run

EVALUATORS = sorted(Path(__file__).with_name("evaluators").glob("*.txt"))
KNOB = re.compile(r"= \S+  # better: (?P<better>\S+), worse: (?P<worse>\S+)")


@pytest.fixture(autouse=True)
def _whatever_the_load(monkeypatch):
    """No first step counts as late, and no loop that only adds up as slow."""
    monkeypatch.setattr("evoalloc_core.analysis.check.payoff.JITTER", math.inf)
    monkeypatch.setattr("evoalloc_core.analysis.check.payoff.LEAST_IDLE_SECONDS", math.inf)


def unpack(text, folder):
    """Each file of the problem follows a line `==> NAME <==`."""
    _, *parts = re.split(r"^==> (.+) <==\n", text, flags=re.MULTILINE)
    for name, content in zip(parts[::2], parts[1::2], strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    return folder


def follow(printed, here):
    """Add the line, and give the layers of settings that the flags make."""
    if edit := re.search(r"^Add this line to (.+), after line (\d+), .*\n(.*\n)", printed, re.MULTILINE):
        lines = (here / edit[1]).read_text().splitlines(keepends=True)
        lines.insert(int(edit[2]), edit[3])
        (here / edit[1]).write_text("".join(lines))
    flags = re.search(r"^--set .*", printed, re.MULTILINE)
    assert edit or flags, printed
    layers = [Layer.from_assignment(word) for word in shlex.split(flags[0])[1::2]] if flags else []
    in_file = yaml.safe_load(printed[printed.rindex("\nevaluation:") :])["evaluation"] if flags else {}
    assert [{f"evaluation.{key}": value} for key, value in in_file.items()] == [
        each.values for each in layers
    ]
    return layers


def results(runner):
    """The whole evaluation of a better program, of the seed and of a worse one."""
    seed, found = runner.problem.seeds[0], []
    calls = [Call("search", 0, 0, instance) for instance in runner.describe().instances]
    for code in (KNOB.sub(r"= \g<better>", seed), seed, KNOB.sub(r"= \g<worse>", seed)):
        delivered = []
        with closing(runner.open(code)) as evaluation:
            evaluation.step(calls, lambda _, result, to=delivered: to.append(result))
        found.append(delivered[-1])
    return found


@pytest.mark.parametrize("path", EVALUATORS, ids=lambda path: path.stem)
def test_it_works_as_printed(store, tmp_path, monkeypatch, capsys, path):
    folder = unpack(path.read_text(), tmp_path / "my problem")
    monkeypatch.chdir(tmp_path)
    with open_run(store, folder) as session:
        before = results(session.search.evaluations.workers.runner)
        CheckReport(session.search, check_problem(session.search), []).show()
    changed = prepare(str(folder), flags=follow(capsys.readouterr().out, tmp_path))
    settings = changed.settings
    with closing(LocalRunner(changed.problem, settings.evaluation, 1)) as runner:
        after = results(runner)
    assert [each.score for each in after] == [each.score for each in before]
    assert all(len(each.steps) >= 3 for each in after)
    sign = 1 if settings.direction == "maximize" else -1
    values = [[sign * value for value, _ in each.steps] for each in after]
    better, seed, worse = (
        each[-1] if settings.evaluation.steps == "curve" else fmean(each) for each in values
    )
    assert sign * after[0].score > sign * after[1].score > sign * after[2].score
    assert better > seed > worse
