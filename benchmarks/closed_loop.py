"""Allocators in whole searches with the built-in mutator: python benchmarks/closed_loop.py scheduling

It is `evoalloc compare` without Prefect, the store and the sandbox, which change no result. Every arm is
tuned alike, on random seeds from 100, and then measured on others. A setting that an arm gives is not tuned,
so passing the printed `--arms` line repeats the measurement alone.
"""

import argparse
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from in_process import Finished, evolve_built_in, instance_count

from evoalloc_core.analysis.compare.arms import Arm, parse_arms
from evoalloc_core.analysis.compare.bootstrap import Interval
from evoalloc_core.analysis.compare.curves import Curve, cost_to_reach
from evoalloc_core.analysis.compare.metrics import compare
from evoalloc_core.records.tables import Evaluation
from tests.support.curves import curve_from_rows

FIRST_TUNING_SEED = 100
ARCHIVES = ((1, 1), (2, 1), (2, 2), (4, 2), (10, 2), (40, 2))
"""The archive sizes that are tried, each with its number of islands."""
GATES = (0.06, 0.12, 0.27, 0.5)
"""The sizes of `cascade`'s gate that are tried, as shares of the instances."""

Merit = Callable[[Sequence[Curve]], tuple[float, ...]]
"""Of an arm's curves on the tuning seeds. Higher is better, as it is for every built-in problem's score."""


@dataclass(frozen=True)
class Searches:
    """Runs arms on one problem. A seed's searches share a process, and so the results that it remembers."""

    problem: str
    seeds: range
    pool: Executor

    def curves(self, arms: Sequence[Arm], budget: float) -> dict[Arm, Sequence[Curve]]:
        by_seed = self.pool.map(partial(search, self.problem, arms, budget), self.seeds)
        return dict(zip(arms, zip(*by_seed, strict=True), strict=True))


def search(problem: str, arms: Sequence[Arm], budget: float, seed: int) -> list[Curve]:
    curves = []
    for arm in arms:
        own = {key: value for layer in arm.layers() for key, value in layer.values.items()}
        finished = evolve_built_in(problem, {"seed": seed, "budget": budget} | own)
        holdout = finished.closing.holdout.get(finished.search.latest.best_id or "")
        curves.append(in_evaluator_seconds(curve_from_rows(seed, finished.rows, holdout), finished))
    return curves


def in_evaluator_seconds(curve: Curve, finished: Finished) -> Curve:
    """The curve with the evaluator's time, the seed's included, for the clock's. Only steps are timed."""
    rows = finished.only(Evaluation)
    spent = np.bincount([row.generation for row in rows], [row.seconds for row in rows], len(curve.points))
    points = zip(curve.points, spent.cumsum(), strict=False)
    return replace(curve, points=[replace(point, seconds=float(seconds)) for point, seconds in points])


def grids(arm: Arm, instances: int) -> list[list[tuple[str, ...]]]:
    """The choices that are left to tune for an arm, each a list of alternative assignments."""
    found = [[(f"search.archive_size={size}", f"search.islands={islands}") for size, islands in ARCHIVES]]
    if arm.allocator == "cascade" and instances > 1:
        sizes = sorted({max(1, round(share * instances)) for share in GATES})
        found.append([(f"allocator.partial_size={size}",) for size in sizes])
    given = {each.partition("=")[0] for each in arm.assignments}
    return [grid for grid in found if not any(each.partition("=")[0] in given for each in grid[0])]


def tune(arm: Arm, tuning: Searches, budget: float, merit: Merit) -> Arm:
    """The arm with its best settings, chosen one grid after the other."""
    for grid in grids(arm, instance_count(tuning.problem)):
        tried = tuning.curves([replace(arm, assignments=(*arm.assignments, *each)) for each in grid], budget)
        merits = {each: merit(curves) for each, curves in tried.items()}
        for each, values in merits.items():
            print("tuning", each.label, *(f"{abs(value):.4g}" for value in values), file=sys.stderr)
        arm = max(merits, key=merits.__getitem__)
    return arm


def tune_all(arms: Sequence[Arm], tuning: Searches, budget: float, rival_budget: float) -> list[Arm]:
    """The reference is tuned for its final score, and its rivals for the least work to match that."""
    reference, rivals = tune(arms[0], tuning, budget, final_score), arms[1:]
    if not any(grids(arm, instance_count(tuning.problem)) for arm in rivals):
        return [reference, *rivals]
    target = np.array(final_score(tuning.curves([reference], budget)[reference]))

    def haste(curves: Sequence[Curve]) -> tuple[float, ...]:
        work = cost_to_reach(curves, 1, "work", np.full((1, len(curves)), 1 / len(curves)), target)
        return -float(work[0]), *final_score(curves)

    return [reference, *(tune(arm, tuning, rival_budget, haste) for arm in rivals)]


def final_score(curves: Sequence[Curve]) -> tuple[float]:
    return (fmean(curve.final for curve in curves),)


def shown(estimate: Interval | None, form: str) -> str:
    if estimate is None:
        return "–"
    values = (estimate.value, estimate.low, estimate.high)
    value, low, high = (format(v, form) if v is not None and np.isfinite(v) else "never" for v in values)
    return f"{value} ({low} to {high})"


def draw(arms: Mapping[str, Sequence[Curve]], problem: str, budgets: Sequence[float], path: Path) -> None:
    """Each arm's line ends at its own budget."""
    from matplotlib.figure import Figure

    figure = Figure((7.5, 4), dpi=110, layout="constrained")
    axes = figure.subplots()
    for (label, curves), budget in zip(arms.items(), budgets, strict=True):
        grid = np.linspace(0, budget, 301)
        steps = [
            np.searchsorted([point.work for point in c.points], grid + 1e-9, "right") - 1 for c in curves
        ]
        scores = np.array([np.array(c.scores)[at] for c, at in zip(curves, steps, strict=True)])
        mean, error = scores.mean(axis=0), scores.std(axis=0, ddof=1) / np.sqrt(len(curves))
        axes.plot(grid, mean, label=label)
        axes.fill_between(grid, mean - error, mean + error, alpha=0.15, linewidth=0)
    title = f"{problem}, built-in mutator: mean of {len(curves)} seeds, ± one standard error"
    axes.set(title=title, xlabel="work, in full evaluations", ylabel="best score so far", xmargin=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(path)


def tabulate(arms: Mapping[str, Sequence[Curve]]) -> None:
    print("| allocator | work to match | saving | final score | holdout | work | proposals |")
    for arm in compare(arms).arms:
        reach = arm.to_match["work"]
        scores = (shown(score and score.mean, ".3f") for score in (arm.final, arm.holdout))
        spent = f"{arm.spent['work']:.0f} | {arm.spent['candidates']:,.0f}"
        cells = (shown(reach.cost, ".0f"), shown(reach.saving, ".0%"), *scores)
        print(f"| `{arm.arm}`", *cells, f"{spent} |", sep=" | ")


def tabulate_seconds(arms: Mapping[str, Sequence[Curve]]) -> None:
    """For curves that are `in_evaluator_seconds`, if the evaluator was timed."""
    compared = compare(arms).arms
    if compared[0].spent["seconds"]:
        print("| allocator | evaluator seconds to match | saving | lowest final score | seconds |")
        for arm in compared:
            reach, lowest = arm.to_match["seconds"], min(curve.final for curve in arms[arm.arm])
            cells = (shown(reach.cost, ".1f"), shown(reach.saving, ".0%"), f"{lowest:.3f}")
            print(f"| `{arm.arm}`", *cells, f"{arm.spent['seconds']:.1f} |", sep=" | ")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problem")
    parser.add_argument(
        "--arms",
        help="the first is the reference. Default: full,learned and, with instances, race,halving,cascade",
    )
    parser.add_argument("--budget", type=float, default=150)
    parser.add_argument("--rival-budget", type=float, help="a smaller one for the arms after the first")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("--tuning-seeds", type=int, default=5, help="0 takes the arms as they are")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes")
    parser.add_argument("--chart", type=Path, help="a file to draw the mean curves in")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    problem, budget, rival_budget = options.problem, options.budget, options.rival_budget or options.budget
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    tuning_seeds = range(FIRST_TUNING_SEED, FIRST_TUNING_SEED + options.tuning_seeds)
    if set(seeds) & set(tuning_seeds):
        sys.exit("These seeds are used for tuning. Give another --first-seed, or --tuning-seeds 0.")
    usual = "full,learned,race,halving,cascade" if instance_count(problem) > 1 else "full,learned"
    arms = asked = parse_arms(options.arms or usual)
    os.environ["OMP_NUM_THREADS"] = "1"  # for the workers, which would otherwise crowd each other
    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        if tuning_seeds:
            arms = tune_all(arms, Searches(problem, tuning_seeds, pool), budget, rival_budget)
            print("--arms", ",".join(arm.label for arm in arms), flush=True)
        fresh = Searches(problem, seeds, pool)
        curves = fresh.curves(arms[:1], budget) | fresh.curves(arms[1:], rival_budget)
    labelled = {arm.label: own for arm, own in curves.items()}
    tabulate(labelled)
    tabulate_seconds(labelled)
    if options.chart:
        names = [arm.allocator for arm in arms]
        labels = names if len(set(names)) == len(names) else [arm.label for arm in asked]
        budgets = [budget, *(rival_budget for _ in arms[1:])]
        draw(dict(zip(labels, curves.values(), strict=True)), problem, budgets, options.chart)


if __name__ == "__main__":
    main()
