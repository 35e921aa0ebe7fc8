"""What `check` says of steps and stages that exist, of a program that is never run, and of no saving."""

import math
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

from evoalloc.terminal.check import CheckReport
from evoalloc_core.analysis.check import check_problem, payoff
from evoalloc_core.analysis.check.broken import is_ignored
from evoalloc_core.analysis.check.doubts import about_steps
from evoalloc_core.analysis.check.printed import printed_in
from evoalloc_core.analysis.check.relations import relate
from evoalloc_core.analysis.check.reruns import Reruns
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.runner import UnitResult
from evoalloc_core.settings.evaluation import EvaluationSettings
from evoalloc_core.settings.layers import Layer
from evoalloc_core.settings.run import Settings
from tests.support.runs import SEED, open_run, write_problem

LOADS = "import runpy\nfrom evoalloc.kit import report\ndef load(path): return runpy.run_path(path)['f']\n"
GENERATOR = LOADS + "def evaluate(path):\n    for x in (3, 1, 4, 1, 5, 9): yield load(path)(x)\n"
LOOP = """\
import random, runpy
def evaluate(path):
    f, scores = runpy.run_path(path)["f"], []
    for x in (3, 1, 4, 1, 5, 9):
        scores.append(f(x))
    return sum(scores) / 6
"""
CASES, FALLING, RISING = [3, 1, 4, 1, 5, 9], [9, 5, 3, 2, 1.5, 1.2], [0.5, 0.7, 0.8, 0.85, 0.87, 0.88]


@pytest.fixture
def checked(store, tmp_path, monkeypatch, capsys):
    """Gives the JSON, and under `shown` the text on one line."""
    monkeypatch.setattr(payoff, "JITTER", math.inf)

    def check(evaluator, seed=SEED, settings=None, **evaluation):
        problem = write_problem(tmp_path / "p", seed, evaluator, settings)
        with open_run(store, problem, evaluation=evaluation) as session:
            report = CheckReport(session.search, check_problem(session.search), [])
        report.show()
        return report.to_json() | {"shown": " ".join(capsys.readouterr().out.split())}

    return check


def test_the_contract_has_the_steps_the_aggregate_and_the_gate(checked):
    found = checked(GENERATOR, aggregate="min", gate="true")
    assert (
        "6 steps (cases); aggregated by min; behind the gate `true`; partial evaluation is on"
        in found["shown"]
    )
    assert (found["steps"], found["step_kind"], found["advice"]) == (6, "cases", None)
    assert "Forecast 400 to 1,600 proposals" in found["shown"]


@pytest.mark.parametrize(
    ("values", "score", "kind", "sign", "words"),
    [
        (RISING, 0.88, "cases", 1, "Set evaluation.steps to curve"),
        (RISING, 0.86, "cases", 1, "Set evaluation.steps to curve"),
        (CASES, 23 / 6, "curve", 1, "Set evaluation.steps to cases"),
        (FALLING, 0.9173, "curve", 1, "Report the negative"),
        (RISING, 0.1371, "curve", -1, "Report the negative"),
        (CASES, -23, "cases", 1, "minus the sum of the steps"),
        (CASES, 23 / 6, "cases", 1, None),
        (sorted(CASES), 23 / 6, "cases", 1, None),
        (FALLING, 1.3, "curve", -1, None),
        ([-3, -4, -8, -9, -14, -16], 0.4171, "curve", 1, None),
    ],
)
def test_steps_that_plainly_look_wrong(values, score, kind, sign, words):
    whole = UnitResult("ok", score, steps=[(value, 1) for value in values])
    warnings = list(about_steps(whole, Plan(7, sign=sign, steps=kind), EvaluationSettings()))
    assert [words in warning for warning in warnings] == ([True] if words else [])


def test_a_pattern_that_matches_nothing_is_warned_of_and_replaced(checked):
    found = checked(LOOP, progress=r"loss=(\S+)")
    assert "matches no line" in found["shown"]
    assert found["advice"]["settings"] == {"evaluation.progress": None}
    assert "--set evaluation.progress=null" in found["shown"]


def test_steps_under_repeats_are_not_used(checked):
    assert "not used with evaluation.repeats" in checked(GENERATOR, repeats=2)["shown"]


def test_four_stages_count_and_steps_inside_them_or_a_stage_after_a_gap_do_not(checked):
    stages = (
        f"def evaluate_stage{n}(path): report(1); return {n} * load(path)(0)\n" for n in (1, 2, 3, 4, 6)
    )
    found = checked(LOADS + "".join(stages))
    assert (found["contract"], found["instances"], found["seed_score"]) == ("stages", 4, 4)
    assert "no evaluate_stage5, so evaluate_stage6 will never be called" in found["shown"]
    assert "not used inside stages" in found["shown"]


def test_steps_behind_empty_stages_need_only_a_setting(checked):
    stages = "def evaluate_stage1(path): return 1\ndef evaluate_stage2(path): return evaluate(path)\n"
    reporting = LOOP.replace("    return", "        report(scores[-1])\n    return")
    advice = checked(LOADS + reporting + stages)["advice"]
    assert (advice["edit"], advice["settings"], advice["steps"]) == (None, {"evaluation.stages": 0}, 6)


def test_one_call_cannot_pay_though_a_loop_adds_up_its_result(checked, monkeypatch):
    monkeypatch.setattr("evoalloc_core.analysis.check.payoff.LEAST_IDLE_SECONDS", math.inf)
    evaluator = """
        import runpy
        def fits(radius):
            return abs(radius) < 10
        def evaluate(path):
            radii, total = runpy.run_path(path)["pack"](), 0
            for radius in radii:
                assert fits(radius)
                total += radius
            return total
    """
    found = checked(evaluator, "def pack(): return [3, 1, 4, 1, 5, 9]")
    assert (found["advice"], found["hint"]) == (None, None)
    assert "cannot pay here: the evaluator is one call" in found["shown"]
    assert "Use --allocator full" in found["shown"]


def test_checking_a_packing_is_not_taken_for_cases(store, monkeypatch):
    monkeypatch.setattr("evoalloc_core.analysis.check.payoff.LEAST_IDLE_SECONDS", math.inf)
    with open_run(store, "circle-packing") as session:
        assert check_problem(session.search).advice is None


def test_a_value_that_meets_a_score_of_0_is_no_evidence():
    assert relate([0, 1, 0, 0], 0.0) is None
    assert relate([0, 1, 0, 0], 0.25).summary == "mean"


def test_a_late_first_step_or_a_quick_evaluation_cannot_pay():
    steps, stages = Plan(3, stage_work=(1, 1, 1), steps="cases"), Plan(2, stage_work=(1, 1))
    assert "95% of an evaluation's time is gone by the first step" in payoff.late_start(steps, 19, 20)
    assert "first stage" in payoff.late_start(stages, 19, 20)
    assert payoff.late_start(steps, 10, 20) is None
    with_model = Settings(models=[{"name": "openai/m"}])
    assert "a model" in payoff.too_quick(with_model, 0.5)
    assert "own work" in payoff.too_quick(Settings(), 0.01)
    assert payoff.too_quick(Settings(), 0.5) is payoff.too_quick(with_model, 5) is None


def test_a_plain_loop_takes_two_more_runs_and_no_file_changes(checked, tmp_path, monkeypatch):
    runs, run = count(), Reruns.run
    monkeypatch.setattr(Reruns, "run", lambda *arguments: (next(runs), run(*arguments))[1])
    line = "        from evoalloc.kit import report; report(scores[-1])"
    assert checked(LOOP)["advice"]["edit"] == {"file": "evaluator.py", "after_line": 5, "text": line}
    assert (next(runs), (tmp_path / "p" / "evaluator.py").read_text()) == (2, LOOP)


def test_probes_that_the_evaluator_refuses_are_taken_out_of_the_program(checked):
    seed = SEED + "def unused():\n    for x in range(3):\n        y = f(x)\n"
    strict = LOOP.replace("    for x", "    assert 'exec' not in open(path).read()\n    for x")
    assert checked(strict, seed)["advice"]["steps"] == 6


def test_a_loop_in_the_evolve_block_gets_no_line(checked):
    seed = LOOP.replace("evaluate(path)", "run()").replace(
        'runpy.run_path(path)["f"]', "random.Random(1).randrange"
    )
    assert (
        checked("import runpy\ndef evaluate(path): return runpy.run_path(path)['run']()", seed)["advice"]
        is None
    )


@pytest.fixture
def bare_python(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    return tmp_path / "env"


def test_a_process_that_cannot_import_evoalloc_prints_its_steps(checked, bare_python):
    script = LOOP + "import sys; print(evaluate(sys.argv[1]))"
    found = checked(script, python=str(bare_python), command="{python} evaluator.py {program}")
    assert found["advice"]["edit"]["text"].strip() == 'print("step=%r" % float(scores[-1]), flush=True)'
    assert found["advice"]["settings"] == {"evaluation.progress": r"^step=(\S+)"}


def test_an_installed_older_version_is_named(checked, tmp_path, bare_python):
    packages = next(bare_python.glob("lib/*/site-packages"))
    for folder, delay in {packages: 200, tmp_path / "p" / "lib": 100}.items():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "waiting.py").write_text(f"DELAY = {delay}\n")
    evaluator = "import random, waiting\ndef evaluate(path): return waiting.DELAY + random.random() / 9"
    found = checked(evaluator, settings="problem: {files: [lib/waiting.py]}", python=str(bare_python))
    assert (found["noisy"], found["ignores_program"]) == (True, True)
    assert (found["namesake"][0], Path(found["namesake"][1])) == ("waiting", packages / "waiting.py")
    assert "ignores the program: `import waiting` finds" in found["shown"]


@pytest.mark.parametrize(
    ("scores", "ignored"),
    [
        ([0.61, 0.44, 0.52], True),
        ([0.0, 0.0], False),
        ([None], False),
        ([9.1, 9.2, 0.52], False),
        ([0.001, 0.002, 0.52], False),
    ],
)
def test_a_broken_program_against_a_noisy_seed(scores, ignored):
    """`scores` are two of the broken program's, then one more of the seed's."""
    coming = iter(scores)
    assert is_ignored(SEED, [0.4, 0.6], lambda code: next(coming), noisy=True) is ignored


@pytest.mark.parametrize(
    "line",
    [
        "case {}: {}",
        "[{}] # it's {}%",
        "{} | {} |",
        "2024-01-0{} 10:00:00,5 {}",
        "\x1b[32mt{}\x1b[0m (acc={})",
    ],
)
def test_a_pattern_survives_the_command_line(line):
    found = printed_in("\n".join(line.format(n, value) for n, value in enumerate(RISING)))
    pattern = next(each.pattern for each in found if each.shows(RISING))
    assert Layer.from_assignment(f"evaluation.progress={pattern}").values == {"evaluation.progress": pattern}


def test_watching_the_loops_uses_up_none_of_the_evaluators_iterators(checked):
    evaluator = """\
        import runpy
        def cases():
            numbers = iter(range(1, 9))
            return [number * number for number in numbers]
        def evaluate(path):
            scores = []
            for case in cases():
                scores.append(runpy.run_path(path)["f"](case))
            return sum(scores) / len(scores)
    """
    assert checked(evaluator, "def f(x): return 1 / x")["advice"]["edit"]["text"].endswith(
        "report(scores[-1])"
    )
