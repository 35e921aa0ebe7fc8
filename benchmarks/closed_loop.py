"""Allocators in whole searches with the built-in mutator: python benchmarks/closed_loop.py scheduling

It is `evoalloc compare` without Prefect, the store and the sandbox, which change no result.
"""

import argparse
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from in_process import evolve_built_in

from evoalloc_core.analysis.compare.arms import Arm, parse_arms
from evoalloc_core.analysis.compare.bootstrap import Interval
from evoalloc_core.analysis.compare.curves import Curve
from evoalloc_core.analysis.compare.metrics import compare
from tests.support.curves import curve_from_rows


def curve(problem: str, arm: Arm, seed: int, budget: float) -> Curve:
    own = {key: value for layer in arm.layers() for key, value in layer.values.items()}
    finished = evolve_built_in(problem, {"seed": seed, "budget": budget} | own)
    return curve_from_rows(
        seed, finished.rows, finished.closing.holdout.get(finished.search.latest.best_id or "")
    )


def shown(estimate: Interval | None, form: str) -> str:
    if estimate is None:
        return "–"
    values = (estimate.value, estimate.low, estimate.high)
    value, low, high = (format(v, form) if v is not None and np.isfinite(v) else "never" for v in values)
    return f"{value} ({low} to {high})"


def draw(arms: Mapping[str, Sequence[Curve]], problem: str, budget: float, path: Path) -> None:
    from matplotlib.figure import Figure

    figure, grid = Figure((7.5, 4), dpi=110, layout="constrained"), np.linspace(0, budget, 301)
    axes = figure.subplots()
    for label, curves in arms.items():
        steps = [
            np.searchsorted([point.work for point in c.points], grid + 1e-9, "right") - 1 for c in curves
        ]
        scores = np.array([np.array(c.scores)[at] for c, at in zip(curves, steps, strict=True)])
        mean, error = scores.mean(axis=0), scores.std(axis=0, ddof=1) / np.sqrt(len(curves))
        axes.plot(grid, mean, label=label)
        axes.fill_between(grid, mean - error, mean + error, alpha=0.15, linewidth=0)
    title = f"{problem}, built-in mutator: mean of {len(curves)} seeds, ± one standard error"
    axes.set(title=title, xlabel="work, in full evaluations", ylabel="best score so far", xlim=(0, budget))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problem")
    parser.add_argument("--arms", default="full,learned,halving,cascade", help="the first is the reference")
    parser.add_argument("--budget", type=float, default=150)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=1, help="tuning uses 100 and up")
    parser.add_argument("--chart", type=Path, help="draw the arms that have no settings of their own")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    arms = {
        arm.label: [curve(options.problem, arm, seed, options.budget) for seed in seeds]
        for arm in parse_arms(options.arms)
    }
    print("| allocator | work to match | saving | final score | holdout | proposals | seconds |")
    for arm in compare(arms).arms:
        reach = arm.to_match["work"]
        scores = (shown(score and score.mean, ".3f") for score in (arm.final, arm.holdout))
        spent = f"{arm.spent['candidates']:,.0f} | {arm.spent['seconds']:.0f}"
        print(
            f"| `{arm.arm}`",
            shown(reach.cost, ".0f"),
            shown(reach.saving, ".0%"),
            *scores,
            f"{spent} |",
            sep=" | ",
        )
    if options.chart:
        draw(
            {label: c for label, c in arms.items() if ":" not in label},
            options.problem,
            options.budget,
            options.chart,
        )


if __name__ == "__main__":
    main()
