"""What stale parents cost a search at equal budget, with a simulated model whose edits often help.

python benchmarks/lag.py [--seeds 40] [--first-seed 3000]

Under `auto` timing matters, so those runs are on a simulated clock: 2 s for a reply, and a log-normal time
for an evaluation (median 2 s, sigma 0.8), on 8 workers. The asynchronous loop is other tools' way: so many
jobs, each of which takes a parent from all results so far. It has our choice of parents and, on each seed, as
many jobs as `auto` had candidates in flight.
"""

import argparse
import random
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from itertools import repeat
from math import sqrt
from statistics import mean, stdev

from in_process import FunctionRunner, search_in_process
from simulated_models import SimulatedGateway, World, gain, settings_for, simulate
from spending import WORLDS
from virtual_time import virtual_time

from evoalloc_core.budget.ledger import Ledger
from evoalloc_core.evaluation.runner import Call, Deliver, UnitResult
from evoalloc_core.models.library import litellm
from evoalloc_core.models.request import Request
from evoalloc_core.search.demand import Demand
from evoalloc_core.search.search import Search

WORLD = WORLDS["cheap is enough"]
WORKERS, SECONDS, SIGMA = 8, 2.0, 0.8


class SlowWorld:
    """Keeps the times at which requests began, and evaluations began and ended."""

    def __init__(self, world: World) -> None:
        self._world, self.asked, self.evaluations = world, list[float](), list[tuple[float, float]]()

    def reply(self, request: Request, rng: random.Random) -> str:
        self.asked.append(time.monotonic())
        time.sleep(SECONDS)
        return self._world.reply(request, rng)

    def evaluate(self, code: str, call: Call) -> float:
        began = time.monotonic()
        time.sleep(SECONDS * random.Random(code).lognormvariate(0, SIGMA))
        self.evaluations.append((began, time.monotonic()))
        return self._world.evaluate(code, call)


class TimedRunner(FunctionRunner):
    """Reports what each call took, as a real one does, and that its evaluator loads at once."""

    def _step(self, code: str, calls: Sequence[Call], deliver: Deliver) -> None:
        times = [time.monotonic()]

        def timed(call: Call, result: UnitResult) -> None:
            times.append(time.monotonic())
            deliver(call, replace(result, seconds=times[-1] - times[-2], setup_seconds=1e-9))

        super()._step(code, calls, timed)


class Jobs(Demand):
    """Starts one proposal whenever fewer than `jobs` candidates are in flight."""

    jobs = 0

    def wanted(self, spent: Ledger) -> int:
        return int(len(self._unfinished) < self.jobs)


@dataclass(frozen=True)
class Timed:
    gain: float
    busy: float
    in_flight: float


def timed(seed: int, greedy: bool, jobs: int = 0) -> Timed:
    """Under `auto`, or with `jobs` as an asynchronous loop. The shares are taken until the last request."""
    world = SlowWorld(WORLD)

    def adjust(search: Search) -> None:
        search.gateway = SimulatedGateway(search, world)
        if jobs:
            search.demand = Jobs(search.settings, search.evaluations.workers)
            search.demand.jobs = jobs

    settings = settings_for(seed, ("cheap",), {"lag": "auto", "search.greedy": greedy})
    runner = TimedRunner(WORLD.contract, world.evaluate, WORKERS)
    litellm()  # what it imports must have real locks
    with virtual_time():
        done = search_in_process(WORLD.problem, settings, runner, adjust)
    proposed = [each for each in world.evaluations if each[0] > world.asked[0]]
    first, last = min(proposed)[0], world.asked[-1]
    busy = sum(max(0.0, min(ended, last) - began) for began, ended in proposed) / (WORKERS * (last - first))
    flying = sum(last - max(first, each) for each in world.asked) - sum(
        max(0.0, last - e) for _, e in proposed
    )
    return Timed(gain(done), busy, flying / (last - first))


def fixed(seed: int, greedy: bool, lag: int) -> float:
    return gain(simulate(WORLD, settings_for(seed, ("cheap",), {"lag": lag, "search.greedy": greedy})))


def spread(values: Iterable[float], digits: int = 1) -> str:
    values = list(values)
    return f"{mean(values):.{digits}f} ± {1.96 * stdev(values) / sqrt(len(values)):.{digits}f}"


def compare(pool: ProcessPoolExecutor, seeds: range, greedy: bool, usual: float | None) -> float:
    """Print each way's gain as a share of `usual`, by default that of lag 0, which it returns."""
    given = seeds, repeat(greedy)
    by_lag = {lag: list(pool.map(fixed, *given, repeat(lag))) for lag in (0, 1, 4)}
    auto = list(pool.map(timed, *given))
    loop = list(pool.map(timed, *given, [round(each.in_flight) for each in auto]))
    usual = usual or mean(by_lag[0])
    print(f"search.greedy={greedy}")
    for lag, gains in by_lag.items():
        print(f"  --lag {lag}: {spread(gains)}, {mean(gains) / usual:.0%}")
    for name, runs in (("--lag auto", auto), ("asynchronous loop", loop)):
        gains, busy = [each.gain for each in runs], [each.busy for each in runs]
        print(
            f"  {name}: {spread(gains)}, {mean(gains) / usual:.0%}; "
            f"{mean(each.in_flight for each in runs):.1f} in flight; "
            f"busy {mean(busy):.1%}, at worst {min(busy):.1%}"
        )
    print(
        f"  auto less the loop: {spread(a.gain - b.gain for a, b in zip(auto, loop, strict=True))}",
        flush=True,
    )
    return usual


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--first-seed", type=int, default=3000)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    print(f"A simulated model, {len(seeds)} seeds: the gain, with a 95% interval, and its share of the first")
    with ProcessPoolExecutor() as pool:
        compare(pool, seeds, True, compare(pool, seeds, False, None))


if __name__ == "__main__":
    main()
