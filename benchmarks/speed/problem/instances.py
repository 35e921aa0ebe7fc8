"""The evaluator of the problem in `world`, an instance at a time. It logs each one that it runs."""

from pathlib import Path

import world
from harness import log, work


def instances() -> list[int]:
    return list(range(world.INSTANCES))


def evaluate_instance(program_path: str, instance: int) -> dict[str, float]:
    program = world.parse(Path(program_path).read_text())
    if not (known := world.behaviour(program)):
        raise RuntimeError("The program fails.")
    log("-".join(map(str, program)) or "-", instance, *work(known.seconds[instance]))
    return {"score": known.scores[instance]}
