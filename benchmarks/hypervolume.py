"""Allocators on two objectives, by their fronts' hypervolume: python benchmarks/hypervolume.py inventory

Each is a built-in problem with a second objective, searched by the built-in mutator. The hypervolume is
the area that the front dominates, from the worst that each objective can be.
"""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import accumulate
from multiprocessing import get_context
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1]))

from closed_loop import shown
from in_process import FunctionRunner, built_in_runner, evaluator_of, search_in_process

from evoalloc_core.analysis.compare.arms import Arm, parse_arms
from evoalloc_core.analysis.compare.curves import Curve
from evoalloc_core.analysis.compare.metrics import compare
from evoalloc_core.evaluation.runner import Call
from evoalloc_core.problems.prepare import prepare
from evoalloc_core.records.tables import Case
from evoalloc_core.settings.layers import Layer
from tests.support.curves import curve_from_rows


def promptness(code: str, call: Call) -> dict[str, float]:
    """The least total completion time that the jobs can have, over that of the program's schedule."""
    evaluator = evaluator_of("scheduling")
    jobs = evaluator["generate"](**call.instance)
    order = evaluator["call"](code, "schedule", [list(job) for job in jobs])
    times = [jobs[index].time for index in order]
    return {"promptness": sum(accumulate(sorted(times))) / sum(accumulate(times))}


def growth(code: str, _: Call) -> dict[str, float]:
    """The program's length over the seed's."""
    return {"growth": len(code) / len(_seed("control-charts"))}


@cache
def _seed(name: str) -> str:
    return prepare(name).problem.seeds[0]


@dataclass(frozen=True)
class TwoObjectives:
    objectives: dict[str, str]
    worst: tuple[float, float]
    measure: Callable[[str, Call], dict[str, float]] = lambda code, call: {}
    """Gives an objective that the problem's evaluator does not."""


PROBLEMS = {
    "scheduling": TwoObjectives({"score": "maximize", "promptness": "maximize"}, (0, 0), promptness),
    "inventory": TwoObjectives({"served": "maximize", "wasted": "minimize"}, (0, 1)),
    "control-charts": TwoObjectives({"score": "maximize", "growth": "minimize"}, (0, 2), growth),
}


def hypervolume(points: Sequence[tuple[float, float]]) -> float:
    """The area between the origin and these points, of which higher is better."""
    area = height = 0.0
    for x, y in sorted(points, reverse=True):
        area, height = area + max(0, x) * max(0, y - height), max(height, y)
    return area


def search(name: str, arm: Arm, budget: float, seed: int) -> Curve:
    """The search's curve, with the hypervolume of what it has evaluated in the place of the best score."""
    problem, plain = PROBLEMS[name], built_in_runner(name)
    assert isinstance(plain, FunctionRunner)

    def evaluate(code: str, call: Call) -> dict[str, Any]:
        result: Any = plain.evaluate(code, call)
        return {**result, **(problem.measure(code, call) if result.get("valid", True) else {})}

    own = Layer(
        "the benchmark", {"seed": seed, "budget": budget, "evaluation.objectives": problem.objectives}
    )
    prepared = prepare(name, flags=[own, *arm.layers()])
    runner = FunctionRunner(plain.contract, evaluate, objective=prepared.settings.evaluation.objective)
    finished = search_in_process(prepared.problem, prepared.settings, runner)
    front, curve = finished.search.driver.front(finished.search.latest), curve_from_rows(seed, finished.rows)
    scored = [case for case in finished.only(Case) if case.score is not None]
    places = front.signed([front.values(case) for case in scored]) - front.signed(problem.worst)
    areas = (
        hypervolume(
            [(x, y) for case, (x, y) in zip(scored, places, strict=True) if case.generation <= number]
        )
        for number in range(len(curve.points))
    )
    return replace(curve, points=[replace(p, best=area) for p, area in zip(curve.points, areas, strict=True)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problem", choices=PROBLEMS)
    parser.add_argument("--arms", default="full,learned", help="the first is the reference")
    parser.add_argument("--budget", type=float, default=150)
    parser.add_argument("--rival-budget", type=float, help="of the arms after the first. Default: half")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=1, help="tuning uses those from 100")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes")
    options = parser.parse_args()
    seeds, curves = range(options.first_seed, options.first_seed + options.seeds), dict[str, list[Curve]]()
    os.environ["OMP_NUM_THREADS"] = "1"  # for the workers, which would otherwise crowd each other
    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        for arm in parse_arms(options.arms):
            budget = options.rival_budget or options.budget / 2 if curves else options.budget
            curves[arm.label] = list(pool.map(partial(search, options.problem, arm, budget), seeds))
    print("| allocator | work to match | saving | hypervolume | lowest | work | proposals |")
    for each in compare(curves).arms:
        reach, lowest = each.to_match["work"], min(curve.final for curve in curves[each.arm])
        cells = shown(reach.cost, ".0f"), shown(reach.saving, ".0%"), shown(each.final.mean, ".4f")
        spent = f"{lowest:.4f} | {each.spent['work']:.0f} | {each.spent['candidates']:,.0f} |"
        print(f"| `{each.arm}`", *cells, spent, sep=" | ")


if __name__ == "__main__":
    main()
