"""Each way of spending model calls, on and off, with simulated models.

python benchmarks/spending.py [SEEDS [FIRST_SEED [PART...]]]
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from math import sqrt
from pathlib import Path
from statistics import mean, stdev
from tempfile import TemporaryDirectory
from typing import Any

from simulated_models import MONEY, Skill, World, gain, settings_for, simulate

from evoalloc_core.records.tables import Run
from evoalloc_core.search.checkpoint import Checkpoint
from storage.store import Store
from tasks.run.state import DEFINITION, Definition, State
from tasks.run.warm_start import memory_from, with_seeds_from

STRONG = Skill(chance=0.5, step=1.0, ceiling=30)
WORLDS = {
    "cheap is enough": World({"cheap": Skill(0.4, 1.0, 30), "strong": STRONG}),
    "only strong helps": World({"cheap": Skill(0.0, 1.0, 30), "strong": STRONG}),
    "cheap helps early": World({"cheap": Skill(0.4, 1.0, 4), "strong": STRONG}),
    "many crashes": World({"cheap": Skill(0.4, 1.0, 30, 0.5, 0.3), "strong": replace(STRONG, mends=0.9)}),
    "one block of 6 pays": World({"strong": STRONG}, blocks=(1, *[0.05] * 5)),
    "all 6 blocks pay": World({"strong": STRONG}, blocks=(1,) * 6),
}
BOTH = ("cheap", "strong")
T_95 = 2.093
"""Student's t for 20 seeds."""


@cache
def gains(seeds: range, world: str, models: Sequence[str] = BOTH, **spending: Any) -> list[float]:
    return [gain(simulate(WORLDS[world], settings_for(s, models, {"spending": spending}))) for s in seeds]


def summed_up(values: Sequence[float], sign: str = "") -> str:
    return f"{mean(values):{sign}.2f} ± {T_95 * stdev(values) / sqrt(len(values)):.2f}"


def difference(on: Sequence[float], off: Sequence[float]) -> str:
    return summed_up([a - b for a, b in zip(on, off, strict=True)], "+")


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def compare(part: str, setting: str, on: Sequence[float], off: Sequence[float]) -> None:
    row(part, setting, summed_up(off), summed_up(on), difference(on, off))


def bandit(seeds: range) -> None:
    for world in list(WORLDS)[:3]:
        alone = [gains(seeds, world, (model,)) for model in BOTH]
        uniform, chosen = gains(seeds, world, choose_model=False, choose_operator=False), gains(seeds, world)
        best = max(alone, key=mean)
        ratio = mean(chosen) / mean(best)
        errors = [(a - ratio * b) / mean(best) for a, b in zip(chosen, best, strict=True)]
        kept = f"{ratio:.0%} ± {100 * T_95 * stdev(errors) / sqrt(len(errors)):.0f}"
        row(world, *map(summed_up, (*alone, uniform, chosen)), difference(chosen, uniform), kept)


def relay(seeds: range) -> None:
    for world in list(WORLDS)[:3]:
        compare("relay", world, gains(seeds, world, relay=True, strong_model="strong"), gains(seeds, world))


def recovery(seeds: range) -> None:
    world = "many crashes"
    compare("repair", world, gains(seeds, world), gains(seeds, world, repairs=0))
    escalated = gains(seeds, world, escalate=True, strong_model="strong")
    compare("escalation", world, escalated, gains(seeds, world))


def credit(seeds: range) -> None:
    for world in list(WORLDS)[4:]:
        on, off = (gains(seeds, world, ("strong",), edit_credit=aimed) for aimed in (True, False))
        compare("edit credit", world, on, off)


def memory(seeds: range) -> None:
    """Each seed has an earlier run of its own, which goes through a real store."""
    world = replace(WORLDS["only strong helps"], instances=8)
    limits = {"allocator": "learned", "budget": 24, "max_cost": 2 * MONEY}
    fresh, taught, seeded = list[float](), list[float](), list[float]()
    for seed in seeds:
        with TemporaryDirectory() as folder:
            store = Store(Path(folder))
            _earlier_run(store, world, seed + 10_000, limits)
            settings = settings_for(seed, ("strong",), limits)
            inherited = memory_from(store, world.problem, settings.model_copy(update={"learn_from": "first"}))
            fresh.append(gain(simulate(world, settings)))
            taught.append(gain(simulate(world, settings, checkpoints=(Checkpoint(memory=inherited),))))
            seeded.append(gain(simulate(world, settings, with_seeds_from(store, "first", world.problem))))
    compare("`--learn-from`", "strong alone, 24 units of work", taught, fresh)
    compare("`--seed-from`", "the same", seeded, fresh)


def _earlier_run(store: Store, world: World, seed: int, limits: Mapping[str, Any]) -> None:
    settings, began = settings_for(seed, ("strong",), limits), "2000-01-01T00:00:00+00:00"
    done = simulate(world, settings)
    run = Run(
        problem=world.problem.name,
        allocator=settings.allocator_name,
        seed=seed,
        direction="maximize",
        status="completed",
        best_id=done.search.latest.best_id,
        started_at=began,
        config=settings.model_dump_json(),
    )
    state = State(settings=settings, started_at=began, checkpoints=done.search.checkpoints)
    definition = Definition(problem=world.problem, contract=world.contract)
    with store.create("first") as writer:
        (writer.folder / DEFINITION).write_text(definition.model_dump_json())
        writer.commit(done.rows, run, state.model_dump_json())


PARTS: dict[str, Callable[[range], None]] = {
    part.__name__: part for part in (bandit, relay, recovery, credit, memory)
}


def main(count: str = "20", first: str = "2000", *parts: str) -> None:
    print(f"Simulated models, {count} seeds: gain over the seed, with 95% intervals")
    print("bandit: setting | cheap | strong | uniform | bandit | bandit less uniform | of the best model")
    print("others: part | setting | off | on | on less off")
    for name in parts or PARTS:
        PARTS[name](range(int(first), int(first) + int(count)))


if __name__ == "__main__":
    main(*sys.argv[1:])
