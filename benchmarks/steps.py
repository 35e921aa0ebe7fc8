"""`scheduling` rewritten as one loop: python benchmarks/steps.py

The saving is measured in process, on many random seeds. Then each form of the loop is run in the sandbox, to
see that it makes the same search, and that the work reported is what the evaluator counted.
"""

import argparse
import os
import shutil
import sys
import tempfile
from collections.abc import Generator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import mean
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1]))

from closed_loop import tabulate
from in_process import Finished, FunctionRunner, built_in_runner, evolve_built_in, search_in_process
from stepping import GeneratorRunner

from evoalloc_core.analysis.compare.curves import Curve
from evoalloc_core.evaluation.containment import Containment
from evoalloc_core.evaluation.local import LocalRunner
from evoalloc_core.evaluation.runner import Call
from evoalloc_core.problems.prepare import Prepared, locate, prepare
from evoalloc_core.records.tables import Case
from evoalloc_core.settings.layers import Layer
from tests.support.curves import curve_from_rows

PROBLEM = "scheduling"
EVALUATOR = """\
import sys
import cases
from evoalloc.kit import report

def evaluate(program_path):
    scores = []
    for case in cases.instances():
        with open({count!r}, "a") as count:
            count.write(".")
        result = cases.evaluate_instance(program_path, case)
        if "score" not in result:
            return result
        scores.append(result["score"])
        {line}
    return {{"score": sum(scores) / len(scores)}}
"""
FORMS: dict[str, tuple[str, dict[str, Any]]] = {
    "generator": ("yield scores[-1]", {}),
    "report": ("report(scores[-1])", {}),
    "progress": ("print('case score', scores[-1])", {"evaluation.progress": r"case score (\S+)"}),
}


def prepared(folder: str, settings: dict[str, Any]) -> Prepared:
    return prepare(folder, flags=[Layer("the benchmark", settings)])


def in_process(settings: dict[str, Any]) -> Finished:
    cases = built_in_runner(PROBLEM)
    assert isinstance(cases, FunctionRunner)

    def evaluate(code: str) -> Generator[float, None, object]:
        scores = []
        for index, instance in enumerate(cases.contract.instances):
            result: Any = cases.evaluate(code, Call("search", index, 0, instance))
            if "score" not in result:
                return result
            scores.append(result["score"])
            yield scores[-1]
        return mean(scores)

    ready = prepared(PROBLEM, settings)
    return search_in_process(ready.problem, ready.settings, GeneratorRunner(evaluate))


def in_sandbox(form: str, settings: dict[str, Any]) -> tuple[Finished, float]:
    """The search, and the evaluator's own count of the cases that it began, in full evaluations."""
    with tempfile.TemporaryDirectory() as scratch, tempfile.NamedTemporaryFile() as count:
        folder, (line, own) = Path(shutil.copytree(locate(PROBLEM), Path(scratch, PROBLEM))), FORMS[form]
        (folder / "evaluator.py").rename(folder / "cases.py")
        (folder / "evaluator.py").write_text(EVALUATOR.format(count=count.name, line=line))
        ready = prepared(str(folder), settings | own | {"sandbox.write": count.name})
        runner = LocalRunner(ready.problem, ready.settings.evaluation, 2, Containment(ready.settings.sandbox))
        with closing(runner):
            finished = search_in_process(ready.problem, ready.settings, runner)
        return finished, len(count.read()) / (finished.search.plan.size - 1)


def arms(budget: float, seed: int) -> dict[str, Curve]:
    half = {"seed": seed, "budget": budget / 2}
    runs = {
        "full": evolve_built_in(PROBLEM, {"seed": seed, "budget": budget, "allocator": "full"}),
        "learned": in_process(half),
        "learned, risk 0.1": in_process(half | {"allocator.risk": 0.1}),
    }
    return {name: curve_from_rows(seed, each.rows) for name, each in runs.items()}


def paths(finished: Finished) -> list[tuple[str, ...]]:
    return [case.path for case in finished.only(Case)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=float, default=150, help="of `full`; the others get half")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("--sandbox-seeds", type=int, default=2)
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    os.environ["OMP_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        found = list(pool.map(partial(arms, options.budget), seeds))
    tabulate({name: [each[name] for each in found] for name in found[0]})
    print("\n| form | random seed | work reported | counted | the same search |")
    for seed in seeds[: options.sandbox_seeds]:
        expected = paths(in_process(settings := {"seed": seed, "budget": options.budget / 2}))
        for form in FORMS:
            finished, counted = in_sandbox(form, settings)
            ledger = finished.search.latest.ledger
            cells = (f"{ledger.work:.2f}", f"{counted - ledger.seed_work:.2f}", paths(finished) == expected)
            print(f"| {form} | {seed}", *cells, sep=" | ", end=" |\n", flush=True)


if __name__ == "__main__":
    main()
