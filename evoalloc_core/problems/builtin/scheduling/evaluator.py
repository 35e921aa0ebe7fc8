"""Scores a schedule by its total weighted tardiness on generated instances."""

import itertools
import random
from collections.abc import Iterable
from typing import Any, NamedTuple

from evoalloc.kit import call

JOBS = 30
TIGHTNESS = (0.3, 0.45, 0.6, 0.75)  # the mean due date is this share of the total time before the end
SPREAD = (0.2, 0.4, 0.6, 0.8)  # the range of the due dates, as a share of the total time
REPEATS = 3


class Job(NamedTuple):
    """Processing time, due date, and cost per unit of lateness."""

    time: int
    due: int
    weight: int


def instances() -> list[dict[str, Any]]:
    """What the search is scored on."""
    return _grid(first_seed=0)


def holdout() -> list[dict[str, Any]]:
    """Other draws from the same grid."""
    return _grid(first_seed=1000)


def evaluate_instance(program_path: str, instance: dict[str, Any]) -> dict[str, Any]:
    """A score up to 1 (no job is late); 0.5 is level with the better of two textbook rules."""
    jobs = generate(**instance)
    order = call(program_path, "schedule", [list(job) for job in jobs])
    if fault := _fault(order, len(jobs)):
        return {"valid": False, "feedback": fault}
    cost, reference = tardiness(jobs[index] for index in order), _reference(jobs)
    return {
        "score": reference / (reference + cost),
        "weighted_tardiness": cost,
        "feedback": f"tightness {instance['tightness']}, spread {instance['spread']}: "
        f"weighted tardiness {cost} against a reference of {reference}",
    }


def generate(size: int, tightness: float, spread: float, seed: int) -> list[Job]:
    """The jobs of an instance."""
    draw = random.Random(seed).random  # the one method whose sequence is the same in every Python version
    times = [1 + int(100 * draw()) for _ in range(size)]
    total = sum(times)
    return [
        Job(time, max(time, int(total * (1 - tightness + spread * (draw() - 0.5)))), 1 + int(10 * draw()))
        for time in times
    ]


def tardiness(sequence: Iterable[Job]) -> int:
    """The total weighted tardiness of jobs run in this order."""
    now = cost = 0
    for time, due, weight in sequence:
        now += time
        cost += weight * max(0, now - due)
    return cost


def _grid(first_seed: int) -> list[dict[str, Any]]:
    cells = itertools.product(range(REPEATS), SPREAD, TIGHTNESS)
    return [
        {"size": JOBS, "tightness": tightness, "spread": spread, "seed": seed}
        for seed, (_, spread, tightness) in enumerate(cells, first_seed)
    ]


def _reference(jobs: list[Job]) -> int:
    by_due_date = tardiness(sorted(jobs, key=lambda job: job.due))
    by_time_per_weight = tardiness(sorted(jobs, key=lambda job: job.time / job.weight))
    # The total time is added so that an instance in which nothing need be late is not all or nothing.
    return min(by_due_date, by_time_per_weight) + sum(job.time for job in jobs)


def _fault(order: Any, size: int) -> str | None:
    if type(order) not in (list, tuple) or any(type(index) is not int for index in order):
        return "schedule() must return a list of job indices, each an int"
    if missing := sorted(set(range(size)) - set(order)):
        return f"job {missing[0]} is never run ({len(missing)} of {size} are missing)"
    if len(order) != size:
        return f"the order has {len(order)} entries for {size} jobs: each must appear exactly once"
    return None
