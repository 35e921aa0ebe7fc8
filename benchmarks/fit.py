"""Refits the constants of `learned`'s races: python benchmarks/fit.py FOLDER

Each constant is tried below and above its value, all at once in a two-level factorial design. It moves if
that lowers the families' mean loss by more than chance would. Each family is then scored with the constants
that the other families choose, and the last line is what all of them choose.
"""

import argparse
import math
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # every core has a process of its own

import numpy as np
from families import recorded, simulated
from replay import Cell, measure
from scipy.linalg import hadamard

from evoalloc_core.allocation.racing import edits, estimator, instances, losses, ordering
from evoalloc_core.analysis.replay.trace import Trace

CONSTANTS = {
    "COMMON": ordering,
    "SHARED": ordering,
    "PROFILE_REACH": ordering,
    "LIST_REACH": ordering,
    "EVEN": ordering,
    "PRIOR_EDITS": ordering,
    "LEVEL": edits,
    "NEUTRAL": edits,
    "BANDWIDTH": edits,
    "TAIL_MARGIN": edits,
    "TAILS": instances,
    "RIVAL_DOUBT": instances,
    "WIN_IF_CHANGED": instances,
    "PATIENCE": estimator,
    "PRIOR_BESTS": losses,
}
SHIPPED = {name: float(getattr(module, name)) for name, module in CONSTANTS.items()}
STEP = 1.4
RECALL = 0.87
"""A family's loss is the logarithm of its cost, less its recall at 1.5 a unit, and far more below this."""


def score(traces: Sequence[Trace], values: Mapping[str, float], seeds: range) -> Cell:
    for name, module in CONSTANTS.items():
        setattr(module, name, values[name])
    return measure(traces, {"allocator": "learned"}, seeds)


def loss(cell: Cell) -> float:
    return math.log(cell.cost) - 1.5 * cell.recall + 5 * max(0, RECALL - cell.recall)


def choose(effects: Sequence[Sequence[float]]) -> dict[str, float]:
    """`effects` has a row for each family: what raising each constant adds to its loss."""
    means, errors = np.mean(effects, axis=0), np.std(effects, axis=0, ddof=1) / math.sqrt(len(effects))
    moves = -np.sign(means) * (np.abs(means) > 2 * errors)
    return {
        name: value * STEP ** float(move) for (name, value), move in zip(SHIPPED.items(), moves, strict=True)
    }


def changes(values: Mapping[str, float]) -> str:
    return ", ".join(f"{name} = {value:.2g}" for name, value in values.items() if value != SHIPPED[name])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=int, default=8, help="the most that each family gives to the fit")
    options = parser.parse_args()
    several = {n: t for n, t in recorded(options.folder).items() if len(t) > 2 and t[0].plan.divisible}
    fitting, scoring = several | simulated(options.runs, 100), several | simulated(20, 1)
    design = hadamard(len(CONSTANTS) + 1)[:, 1:]
    trials = [dict(zip(SHIPPED, np.array(list(SHIPPED.values())) * STEP**row, strict=True)) for row in design]
    with ProcessPoolExecutor() as pool:
        tried = {
            name: [pool.submit(score, traces[: options.runs], trial, range(100, 101)) for trial in trials]
            for name, traces in fitting.items()
        }
        effects = {name: [loss(cell.result()) for cell in cells] @ design for name, cells in tried.items()}
        chosen = {name: choose([row for other, row in effects.items() if other != name]) for name in effects}
        held_out = {name: pool.submit(score, scoring[name], chosen[name], range(1, 3)) for name in chosen}
        print("| family | cost, recall, gain | what the other families change |")
        for name, cell in held_out.items():
            print(f"| {name} | {cell.result()} | {changes(chosen[name]) or 'nothing'} |", flush=True)
    print("All families change:", changes(choose(list(effects.values()))) or "nothing")


if __name__ == "__main__":
    main()
