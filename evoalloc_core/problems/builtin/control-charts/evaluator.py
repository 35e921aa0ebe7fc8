"""Scores the diagnosis of generated control charts: each is right or wrong."""

import itertools
import math
import random
from statistics import NormalDist
from typing import Any

from evoalloc.kit import call

READINGS = 60
PATTERNS = (
    "normal",
    "spike",
    "shift",
    "trend",
    "cycle",
    "alternation",
    "mixture",
    "hugging",
    "widening",
    "wandering",
)


def instances() -> list[dict[str, Any]]:
    """Ten charts of each pattern."""
    return _charts(each=10, first_seed=0)


def holdout() -> list[dict[str, Any]]:
    """Twenty others of each."""
    return _charts(each=20, first_seed=1000)


def evaluate_instance(program_path: str, instance: dict[str, Any]) -> dict[str, Any]:
    """1 for the right pattern, and 0 for another."""
    answer, pattern = call(program_path, "read", generate(**instance)), instance["pattern"]
    if type(answer) is not str or answer not in PATTERNS:
        return {"valid": False, "feedback": f"diagnose() must return one of: {', '.join(PATTERNS)}"}
    if answer == pattern:
        return {"score": 1.0}
    return {"score": 0.0, "feedback": f"a chart of the pattern {pattern} was taken for {answer}"}


def generate(pattern: str, seed: int) -> list[float]:
    """The readings of a chart."""
    draw = random.Random(seed).random  # the one method whose sequence is the same in every Python version
    strength, side, place = 1 + draw(), 1 if draw() < 0.5 else -1, draw()
    onset, period, phase = int(READINGS * (0.25 + place / 2)), 8 + 8 * place, 2 * math.pi * draw()
    quantile, readings = NormalDist().inv_cdf, [0.0]
    for time in range(READINGS):
        noise, progress = quantile(draw()), time / READINGS
        by_pattern = {
            "normal": noise,
            "spike": side * (2 + 2 * strength) if time == onset else noise,
            "shift": noise + side * 1.2 * strength * (time >= onset),
            "trend": noise + side * 1.5 * strength * progress,
            "cycle": noise + strength * math.sin(phase + 2 * math.pi * time / period),
            "alternation": noise + side * 0.6 * strength * (-1) ** time,
            "mixture": noise + 1.2 * strength * (1 if draw() < 0.5 else -1),
            "hugging": 0.8 * noise / strength,
            "widening": noise * (1 + 2 * strength * progress**2),
            "wandering": noise + 0.35 * strength * readings[-1],
        }
        readings.append(round(by_pattern[pattern], 3))
    return readings[1:]


def _charts(each: int, first_seed: int) -> list[dict[str, Any]]:
    cells = itertools.product(range(each), PATTERNS)
    return [{"pattern": pattern, "seed": seed} for seed, (_, pattern) in enumerate(cells, first_seed)]
