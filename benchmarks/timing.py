"""How often a run finds a 10% speed-up, and how often it reports an identical program as faster.

python benchmarks/timing.py [TRIALS [SETTING=VALUE ...]]

A trial is a whole run with 2 workers, in the real sandbox, with two proposals: the program in question, and
one that is 20% slower. Two trials run at a time, so that no core is idle. For the same trials without
`evaluation.timing`, add evaluation.timing=false.
"""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory

from evoalloc_core.models.request import Ask
from evoalloc_core.problems.prepare import prepare
from evoalloc_core.proposal.mutator import Assignment, Mutator, Proposal
from evoalloc_core.records.tables import Run
from evoalloc_core.settings.layers import Layer
from storage.store import Store
from tasks.run.opening import start
from tasks.run.session import session_of

PASSES, SLOWER = 10, 12
SUBJECT = "g1-1"
PASS = (
    "sum(i * i % 7 for i in range(15_000))",
    "sorted({i * 7919 % 4001: i for i in range(6_000)}.items())",
    "' '.join(str(i) for i in range(8_000)).count('12')",
)
"""Each takes about 2 ms, and a program makes `PASSES` of one."""
EVALUATOR = """\
import runpy, time

def evaluate(program_path):
    work = runpy.run_path(program_path)["work"]
    began = time.perf_counter()
    work()
    return time.perf_counter() - began
"""


def program(trial: int, passes: int, name: str) -> str:
    """The name only takes an identical program past the screen."""
    return (
        f"NAME = {name!r}\n\ndef work():\n    for _ in range({passes}):\n        {PASS[trial % len(PASS)]}\n"
    )


@dataclass
class Prescribed(Mutator):
    trial: int
    passes: int

    def propose(self, assignment: Assignment, ask: Ask) -> Proposal:
        name = assignment.candidate_id
        code = program(self.trial, self.passes if name == SUBJECT else SLOWER, name)
        return Proposal(code=code, operator="prescribed")


def play(run_id: str, number: int) -> None:
    session = session_of(run_id)
    generation = session.enter(number, "benchmark")
    for task in (generation.mutate, generation.screen, generation.allocate, generation.evaluate):
        task()
    generation.consolidate(session.writer.cases, session.commit)


def run_trial(trial: int, passes: int, changes: list[Layer]) -> Run:
    flags = {"evaluation.timing": True, "direction": "minimize", "workers": 2, "seed": trial}
    flags |= {"budget": 20, "max_candidates": 2}
    with TemporaryDirectory() as folder, TemporaryDirectory() as store:
        Path(folder, "initial.py").write_text(program(trial, PASSES, "seed"))
        Path(folder, "evaluator.py").write_text(EVALUATOR)
        prepared = prepare(folder, flags=[Layer("the benchmark", flags), *changes])
        with start(Store(Path(store)), "trial", prepared.problem, prepared.settings) as session:
            session.search.mutator = Prescribed(trial, passes)
            session.run(play)
            return session.run_row()


def main(trials: int, changes: list[Layer]) -> None:
    for title, passes in ("10% faster", PASSES * 9 // 10), ("identical", PASSES):
        began = time.monotonic()
        with ThreadPoolExecutor(2) as pool:
            runs = list(pool.map(run_trial, range(trials), [passes] * trials, [changes] * trials))
        chosen = [run for run in runs if run.best_id == SUBJECT]
        claimed = sum((run.gain_low or 0) > 0 for run in chosen)
        print(f"{title}: the best in {len(chosen)} of {trials}, with a gain beyond noise in {claimed}")
        if gains := [1 - (run.best_score or 0) / (run.seed_score or 1) for run in chosen]:
            print(f"  reported gain: median {median(gains):.1%}, from {min(gains):.1%} to {max(gains):.1%}")
        print(f"  the slower program was the best in {sum(run.best_id == 'g1-0' for run in runs)}")
        work, seconds = mean(run.work for run in runs), time.monotonic() - began
        print(f"  {work:.1f} units of work a trial, {seconds:.0f} s in all, load {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20, list(map(Layer.from_assignment, sys.argv[2:])))
