"""The gain that a run reports on a simulated noisy problem where no program is better than the seed.

python benchmarks/noise.py [RUNS [FIRST_SEED]]
"""

import random
import sys
from math import sqrt
from pathlib import Path
from statistics import mean, stdev
from tempfile import TemporaryDirectory

from in_process import FunctionRunner, search_in_process

from evoalloc_core.evaluation.runner import Call
from evoalloc_core.problems.prepare import prepare
from evoalloc_core.problems.problem import Contract
from evoalloc_core.records.tables import Evaluation, Run
from evoalloc_core.search.closing import with_winner
from evoalloc_core.settings.layers import Layer

BUDGET, INSTANCES = 60, 2


def simulate(seed: int, noisy: bool | None) -> tuple[Run, float]:
    """A run's row, and its best raw score less the seed's. A full evaluation is standard normal."""

    def evaluate(code: str, call: Call) -> float:
        return random.Random(f"{seed}/{code}/{call.index}/{call.repeat}").gauss(0, sqrt(INSTANCES))

    flags = {"seed": seed, "budget": BUDGET, "allocator": "full", "evaluation.noisy": noisy}
    with TemporaryDirectory() as folder:
        Path(folder, "initial.py").write_text("def f(x):\n    return 0.5 * x + 1.5\n")
        Path(folder, "evaluator.py").write_text("def evaluate(program_path): ...\n")
        prepared = prepare(folder, flags=[Layer("the benchmark", flags)])
    runner = FunctionRunner(Contract("instances", tuple(range(INSTANCES))), evaluate)
    done = search_in_process(prepared.problem, prepared.settings, runner)
    raw = [e.score or 0 for e in done.only(Evaluation) if e.fidelity == "full" and e.cause != "confirm"]
    blank = Run(
        problem="",
        allocator="",
        seed=seed,
        direction="maximize",
        status="completed",
        started_at="",
        config="",
    )
    return with_winner(blank, done.search, done.search.latest), max(raw) - raw[0]


def gain(run: Run) -> float:
    return (run.best_score or 0) - (run.seed_score or 0)


def summed_up(values: list[float]) -> str:
    return f"{mean(values):+.2f} ± {1.96 * stdev(values) / sqrt(len(values)):.2f}"


def main(runs: int = 100, first: int = 1000) -> None:
    results = [simulate(seed, None) for seed in range(first, first + runs)]
    naive = [simulate(seed, False)[0] for seed in range(first, first + max(2, runs // 4))]
    print(f"{runs} runs of `full`, budget {BUDGET}, in deviations of one evaluation, with 95% intervals")
    print(f"reported gain: {summed_up([gain(run) for run, _ in results])}")
    print(f"best raw score less the seed's: {summed_up([raw for _, raw in results])}")
    print(f"gain with evaluation.noisy=false ({len(naive)} runs): {summed_up(list(map(gain, naive)))}")
    covered = mean((run.best_low or 0) < 0 < (run.best_high or 0) for run, _ in results)
    claimed = mean((run.gain_low or 0) > 0 for run, _ in results)
    print(f"the 90% interval holds the truth in {covered:.0%}; a gain is claimed in {claimed:.0%}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
