"""A cheap evaluator with instances: how near a program comes to a curve. It logs when it runs."""

import math
import time
from pathlib import Path

SHARED = Path("{shared}")


def instances() -> list[float]:
    return [0.3, 0.9, 1.4, 2.2, 2.9, 3.7]


def evaluate_instance(program_path: str, instance: float) -> dict[str, float]:
    with (SHARED / "evaluations").open("a") as log:
        log.write(f"0 {time.time()} {time.time()}\n")
    program: dict = {}
    exec(Path(program_path).read_text(), program)
    error = abs(program["curve"](instance) - 5 * math.sin(2 * instance))
    return {"score": 1 / (1 + error), "size": Path(program_path).stat().st_size}
