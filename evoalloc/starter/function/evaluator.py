"""Scores a program. Any subset of the instances is a partial evaluation, which is where work is saved."""

import math
from typing import Any

from evoalloc.kit import call


def instances() -> list[dict[str, float]]:
    """The test cases: any JSON values."""
    return [{"speed": speed, "grip": grip} for speed in range(5, 45, 5) for grip in (0.3, 0.5, 0.8)]


def holdout() -> list[dict[str, float]]:
    """Optional: cases that the search never sees."""
    return [{"speed": speed, "grip": grip} for speed in (8, 17, 26, 37) for grip in (0.4, 0.7)]


def evaluate_instance(program_path: str, instance: dict[str, float]) -> dict[str, Any]:
    """A program's score is the mean of these scores."""
    speed, grip = instance["speed"], instance["grip"]
    # `call` runs the candidate in a process of its own, where it can neither read this file nor fake a score.
    answer = call(program_path, "stopping_distance", speed, grip)
    if type(answer) not in (int, float) or not math.isfinite(answer):
        return {"valid": False, "feedback": f"expected a number, got {answer!r}"}
    truth = 1.5 * speed + speed**2 / (2 * 9.81 * grip)
    return {
        "score": abs(answer - truth) / truth,
        "feedback": f"speed {speed}, grip {grip}: {answer:.1f} m, but it takes {truth:.1f} m",
    }
