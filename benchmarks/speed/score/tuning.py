"""Narrows the choice of a peer's settings, in a discrete-event model of its loop.

    python -m benchmarks.speed.score.tuning

The model has the problem, the workers, the evaluator's plan and the moment at which a peer picks a parent.
It leaves out start-up and CPU time. `peers` has what it found.
"""

import heapq
import itertools
import random
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from statistics import fmean, geometric_mean

from benchmarks.speed.problem import world
from benchmarks.speed.problem.harness import WORKERS
from benchmarks.speed.problem.plan import Plan
from benchmarks.speed.score.peers import Setup

SEEDS = range(1000, 1060)
LIMIT = 600
JOBS = (4, 6, 8, 10, 12, 14, 16, 20, 24)
THREADS = (1, 2, 4, 8)
PARENTS = (1, 2, 4)
STAGES = (
    (),
    (4,),
    (8,),
    (16,),
    (2, 4),
    (2, 8),
    (4, 8),
    (4, 12),
    (4, 16),
    (8, 12),
    (8, 16),
    (8, 24),
    (16, 32),
)
THRESHOLDS = (0.48, 0.5, 0.52, 0.53, 0.54, 0.56, 0.58, 0.6, 0.62, 0.63, 0.64, 0.66)
EARLY_STOPS = tuple(itertools.product((0.6, 0.64, 0.68), (0.01, 0.05, 0.2), (3, 6, 12)))
STARTS = {
    "OpenEvolve": Setup(12, 1, Plan(8, (4, 8), (0.5, 0.64)), queued=1),
    "ShinkaEvolve, cascade": Setup(12, 1, Plan(8, (4, 8), (0.5, 0.64))),
    "ShinkaEvolve, early stop": Setup(16, 1, Plan(early_stop=(0.64, 0.05, 6))),
}

Job = Iterator[float | list[float]]
"""Yields a time to wait, or the times of instances to run on the workers."""


class Simulation:
    """One run of a peer."""

    def __init__(self, setup: Setup, seed: int) -> None:
        self._setup, self._seed = setup, seed
        self._now, self._reached = 0.0, False
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._order, self._proposals = itertools.count(), itertools.count()
        self._idle = WORKERS
        self._waiting: deque[tuple[float, Callable[[], None]]] = deque()
        self._best: list[tuple[float, world.Program]] = []
        self._picked: deque[world.Program] = deque()
        self._draws = random.Random(seed)

    def seconds(self) -> float:
        """Until the target is reached, or the limit."""
        self._advance(self._start())
        while not self._reached and self._now < LIMIT:
            self._now, _, happen = heapq.heappop(self._events)
            happen()
        return self._now

    def _start(self) -> Job:
        yield from self._evaluate(world.SEED)
        self._picked.extend([world.SEED] * self._setup.queued)
        for _ in range(self._setup.jobs):
            self._advance(self._job())

    def _job(self) -> Job:
        while True:
            self._picked.append(self._draws.choice(self._best)[1])
            program = world.child(self._picked.popleft(), self._seed, next(self._proposals))
            yield world.REPLY_SECONDS
            yield from self._evaluate(program)

    def _evaluate(self, program: world.Program) -> Job:
        if not (known := world.behaviour(program)):
            return
        scores: list[float] = []
        while batch := self._setup.plan.next_instances(scores, world.INSTANCES):
            yield [known.seconds[instance] for instance in batch]
            scores += [known.scores[instance] - world.EASE[instance] for instance in batch]
        self._best = heapq.nlargest(self._setup.parents, [*self._best, (fmean(scores), program)])
        self._reached = len(scores) == world.INSTANCES and known.score >= world.TARGET

    def _advance(self, job: Job) -> None:
        step = next(job, None)
        if isinstance(step, list):
            self._run(deque(step), lambda: self._advance(job))
        elif step:
            self._after(step, lambda: self._advance(job))

    def _run(self, times: deque[float], then: Callable[[], None]) -> None:
        threads = min(self._setup.plan.threads, len(times))

        def go_on() -> None:
            nonlocal threads
            if times:
                self._waiting.append((times.popleft(), go_on))
                self._dispatch()
            elif not (threads := threads - 1):
                then()

        for _ in range(threads):
            go_on()

    def _dispatch(self) -> None:
        while self._idle and self._waiting:
            self._idle -= 1
            seconds, then = self._waiting.popleft()
            self._after(seconds, lambda then=then: self._release(then))

    def _release(self, then: Callable[[], None]) -> None:
        self._idle += 1
        self._dispatch()
        then()

    def _after(self, seconds: float, happen: Callable[[], None]) -> None:
        heapq.heappush(self._events, (self._now + seconds, next(self._order), happen))


@cache
def typical_seconds(setup: Setup) -> float:
    return geometric_mean(Simulation(setup, seed).seconds() for seed in SEEDS)


def neighbours(setup: Setup) -> Iterator[list[Setup]]:
    """For each setting, the setups that differ from this one in that alone."""
    plan = setup.plan
    if plan.early_stop:
        plans = [[plan._replace(early_stop=rule) for rule in EARLY_STOPS]]
    else:
        gates = (world.SEED_SCORE, world.SEED_SCORE, *plan.thresholds)
        plans = [[plan._replace(stages=ends, thresholds=gates[len(gates) - len(ends) :]) for ends in STAGES]]
        for stage in range(len(plan.stages)):
            before, after = plan.thresholds[:stage], plan.thresholds[stage + 1 :]
            plans.append([plan._replace(thresholds=(*before, gate, *after)) for gate in THRESHOLDS])
        plans.append([plan._replace(threads=threads) for threads in THREADS])
    for choices in plans:
        yield [replace(setup, plan=choice) for choice in choices]
    yield [replace(setup, jobs=jobs) for jobs in JOBS]
    yield [replace(setup, parents=parents) for parents in PARENTS]


def descend(setup: Setup) -> Setup:
    """Improve one setting at a time, until none can be."""
    bests = (min(choices, key=typical_seconds) for choices in neighbours(setup))
    better = next((best for best in bests if typical_seconds(best) < typical_seconds(setup)), None)
    return descend(better) if better else setup


def main() -> None:
    for name, start in STARTS.items():
        best = descend(start)
        print(f"{name}: {typical_seconds(best):.0f} s with {best}", flush=True)


if __name__ == "__main__":
    main()
