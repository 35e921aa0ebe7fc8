"""Where steps can come from, and what becomes of a process that is held at one."""

import sys
from contextlib import closing

import psutil
import pytest

from evoalloc.kit import report
from evoalloc_core.evaluation.local import LocalRunner
from evoalloc_core.evaluation.runner import Call
from evoalloc_core.problems.problem import Problem
from evoalloc_core.settings.evaluation import EvaluationSettings
from tests.support.evaluations import evaluate
from tests.support.runs import write_problem
from tests.support.waiting import until

PROGRAM = "from evoalloc.kit import report\ndef train():\n    for n in (1, 2, 3): report(n)\n"
HEAD = "from evoalloc.kit import call, report\nimport subprocess, sys\n"
SOURCES = {
    "async": "async def evaluate(path):\n    for n in (1, 2, 3): report(n)\n    return 2",
    "async generator": "import contextvars\nunit = contextvars.ContextVar('unit', default=0)\n"
    "async def evaluate(path):\n    unit.set(1)\n    for n in (1, 2, 3): yield n * unit.get()",
    "dicts": "def evaluate(path):\n    for n in (1, 2, 3): yield {'score': n, 'size': 9}",
    "candidate": "def evaluate(path):\n    call(path, 'train')\n    return 2",
    "thread": "from concurrent.futures import ThreadPoolExecutor\n"
    "def evaluate(path):\n    list(ThreadPoolExecutor(1).map(report, (1, 2, 3)))\n    return 2",
    "fork": "from multiprocessing import Process\ndef loop():\n    for n in (1, 2, 3): report(n)\n"
    "def evaluate(path):\n    (process := Process(target=loop)).start()\n    process.join()\n    return 2",
    "subprocess": "def evaluate(path):\n    code = open(path).read() + 'train()'\n"
    "    subprocess.run([sys.executable, '-c', code], capture_output=True, check=True)\n    return 2",
}


@pytest.fixture
def runner_of(tmp_path):
    made = []

    def make(evaluator="", **settings):
        problem = Problem(
            "p", write_problem(tmp_path / "p", PROGRAM, HEAD + evaluator), "initial.py", (PROGRAM,)
        )
        made.append(LocalRunner(problem, EvaluationSettings(**settings), 1))
        return made[-1]

    yield make
    for runner in made:
        runner.close()


def steps(*indices, count=3):
    return [Call("search", index, 0, steps=count) for index in indices]


def scores(runner, calls):
    return [result.score for result in evaluate(runner, PROGRAM, calls)]


@pytest.mark.parametrize("source", SOURCES)
def test_steps_come_from_any_depth(runner_of, source):
    assert scores(runner_of(SOURCES[source]), steps(0, 1, 2, 3)) == [1, 2, 3, 2]


def test_outside_a_run_report_does_nothing(capfd):
    assert (report(1), report("anything"), capfd.readouterr().out) == (None, None, "")


def test_a_whole_call_lists_its_steps_and_a_new_process_catches_up(runner_of):
    runner = runner_of(SOURCES["dicts"], steps="curve")
    (whole,) = evaluate(runner, PROGRAM, [Call("search", 0, 0)])
    assert ([value for value, _ in whole.steps], whole.score) == ([1, 2, 3], 3)
    assert scores(runner, steps(2, 3)) == [3, 3]


def test_a_value_that_is_no_number_keeps_its_place_or_is_explained(runner_of):
    body = "def evaluate(path):\n    for n in (1, float('nan'), None, 4, [5]): report(n)"
    *taken, last = evaluate(runner_of(body), PROGRAM, steps(0, 1, 2, 3, 4, count=5))
    assert [result.score for result in taken] == [1, 1, 1, 4]
    assert "A step's value must be one number, and not [5]" in last.feedback


def test_lines_are_read_as_training_scripts_print_them(runner_of):
    lines = r"'acc=\x1b[32m0.5\x1b[0m\r', 'loss=9\n', 'ac', 'c=75%, lr=1\r\n', 'acc=1e-1.\n'"
    body = f"def evaluate(path):\n    report(8)\n    sys.stderr.writelines([{lines}])\n    return 2"
    assert scores(runner_of(body, progress=r"acc=(\S+)"), steps(0, 1, 2, 3)) == [0.5, 75, 0.1, 2]


def test_a_command_that_buffers_its_output_is_held_at_a_step_and_ends_when_stopped(runner_of):
    script = "import os; print('step', os.getpid())\nwhile True: pass"
    runner, taken = runner_of(command=[sys.executable, "-E", "-c", script], progress=r"step (\d+)"), []
    with closing(runner.open(PROGRAM)) as evaluation:
        evaluation.step(steps(0), lambda _, result: taken.append(result.score))
        process = psutil.Process(int(taken[0]))
        assert until(lambda: process.status() == psutil.STATUS_STOPPED)
    assert not process.is_running()


def test_a_commands_result_follows_its_steps(runner_of):
    script = "for n in 1 2 3; do echo step $n; done; echo '\x1b[1m{\"score\": 7}\x1b[0m'; echo bye >&2"
    assert scores(runner_of(command=["sh", "-c", script], progress=r"step (\d)"), steps(0, 1, 2, 3)) == [
        1,
        2,
        3,
        7,
    ]


def test_one_deadline_covers_all_the_steps(runner_of):
    runner = runner_of("def evaluate(path):\n    while True: yield 1", timeout=0.3)
    assert [result.status for result in evaluate(runner, PROGRAM, steps(0, 1, count=1))] == ["ok", "timeout"]
