"""What `--max-time` gains by passing over small gains, on a built-in problem and a simulated clock.

python benchmarks/equal_time.py scheduling [--reply 2] [--seeds 12] [--first-seed 1]

The built-in mutator stands in for a model that takes `--reply` seconds. A full evaluation takes 12 s of one
of 8 workers, and a run has 90 s beyond two replies.
"""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from statistics import mean

from in_process import built_in_runner, search_in_process
from lag import WORKERS, TimedRunner, spread
from virtual_time import virtual_time

from evoalloc import Assignment, Proposal, register_mutator
from evoalloc_core.evaluation.runner import Call
from evoalloc_core.models.request import Ask
from evoalloc_core.problems.prepare import prepare
from evoalloc_core.proposal.mutators.builtin import BuiltInMutator
from evoalloc_core.settings.layers import Layer
from evoalloc_core.settings.models import ProviderSettings

EVALUATION, SECONDS = 12.0, 90
ARMS = {"default": {}, "risk 0.1": {"allocator.risk": 0.1}, "full": {"allocator": "full"}}


@dataclass(frozen=True)
class SlowMutator:
    mutator: BuiltInMutator
    seconds: float

    def propose(self, assignment: Assignment, ask: Ask) -> Proposal:
        time.sleep(self.seconds)
        return self.mutator.propose(assignment, ask)


def search(name: str, reply: float, seed: int) -> list[tuple[float, float, int]]:
    """For each arm: the best score, that program's holdout score, and the number of proposals."""
    instant, found = built_in_runner(name), []

    def evaluate(code: str, call: Call) -> object:
        time.sleep(EVALUATION / len(instant.contract.instances))
        return instant.evaluate(code, call)

    register_mutator("slow", SlowMutator(BuiltInMutator(prepare(name).problem.files), reply))
    price = reply / ProviderSettings().concurrency / (EVALUATION / WORKERS)  # as measured for a model
    given = {
        "seed": seed,
        "mutator": "slow",
        "max_time": SECONDS + 2 * reply,
        "allocator.proposal_work": price,
    }
    for arm in ARMS.values():
        prepared = prepare(name, flags=[Layer("the benchmark", given), Layer("the arm", arm)])
        with virtual_time():
            done = search_in_process(
                prepared.problem, prepared.settings, TimedRunner(instant.contract, evaluate, WORKERS)
            )
        latest = done.search.latest
        found.append(
            (
                done.search.score(latest.best_id),
                done.closing.holdout[latest.best_id],
                latest.ledger.candidates,
            )
        )
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problem", choices=["scheduling", "control-charts", "inventory"])
    parser.add_argument("--reply", type=float, default=2)
    parser.add_argument("--seeds", type=int, default=12)
    parser.add_argument("--first-seed", type=int, default=1)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    with ProcessPoolExecutor() as pool:
        by_seed = list(pool.map(partial(search, options.problem, options.reply), seeds))
    print(f"{options.problem}, {options.reply:g} s a proposal, {len(seeds)} seeds, with 95% intervals")
    for place, arm in enumerate(ARMS):
        scores, holdouts, proposals = zip(*(each[place] for each in by_seed), strict=True)
        behind = [each[place][0] - each[0][0] for each in by_seed]
        print(
            f"  {arm}: score {spread(scores, 3)}, less the default's {spread(behind, 3)}, "
            f"holdout {spread(holdouts, 3)}, {mean(proposals):.0f} proposals"
        )


if __name__ == "__main__":
    main()
