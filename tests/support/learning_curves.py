"""Simulated searches whose candidates have learning curves. Each keeps its best program as the parent."""

from dataclasses import dataclass, replace

import numpy as np

from evoalloc_core.analysis.replay.trace import Entry, Trace
from evoalloc_core.evaluation.plan import Plan


@dataclass(frozen=True)
class Recipe:
    """What decides a curve. Times are shares of the training."""

    level: float = 0.7
    """The accuracy that it tends to."""
    time: float = 0.15
    """In which it comes within 1/e of that."""
    warm_up: float = 0.01
    held_back: float = 0.0
    """Accuracy that comes only as the learning rate decays, in the last third."""
    diverges: float = np.inf

    def curve(self, steps):
        done = np.arange(1, steps + 1) / steps
        trained = np.where(done < self.warm_up, done**2 / self.warm_up / 2, done - self.warm_up / 2)
        level = self.level - self.held_back * np.clip(3 * (1 - done), 0, 1)
        return np.where(done > self.diverges, 0.1, 0.1 + (level - 0.1) * -np.expm1(-trained / self.time))


def parallel(parent, change, rng):
    """What is ahead stays ahead."""
    return replace(parent, level=parent.level + change)


def unrelated(parent, change, rng):
    """An edit changes the speed too, for better or worse."""
    return replace(parent, level=parent.level + change, time=parent.time * rng.lognormal(0, 0.3))


def crossing(parent, change, rng):
    """The better a program ends, the slower it starts."""
    time = parent.time * np.exp(np.clip(5 * change, -1, 1) + rng.normal(0, 0.05))
    return replace(parent, level=parent.level + change, time=time)


def warm_up(parent, change, rng):
    """As `parallel`, but one edit in 25 is a longer warm-up, with a large gain."""
    if rng.random() < 0.04:
        return replace(parent, level=parent.level + 0.04, warm_up=parent.warm_up + rng.uniform(0.08, 0.2))
    return parallel(parent, change, rng)


def decay(parent, change, rng):
    """As `parallel`, but one edit in 5 raises the learning rate, and is behind until that decays."""
    held_back = parent.held_back + (rng.uniform(0.01, 0.05) + max(0, change)) * (rng.random() < 0.2)
    return replace(parent, level=parent.level + change, held_back=held_back)


FAMILIES = {
    "parallel": {"edit": parallel},
    "crossing": {"edit": crossing},
    "warm-up": {"edit": warm_up},
    "late decay": {"edit": decay},
    "noisy loss": {"edit": unrelated, "noise": 0.01, "steps": 50, "loss": True},
}


def curve_plan(steps, sign=1):
    return Plan(steps + 1, sign=sign, stage_work=(1.0,) * steps + (0.0,), steps="curve")


def entry(name, parent, curve):
    scores = [*map(float, curve), float(curve[-1])]
    return Entry(
        id=name, parent_id=parent, score=scores[-1], failed=False, unit_scores=dict(enumerate(scores))
    )


def simulate(seed, edit, noise=0.002, steps=24, loss=False, candidates=80):
    """In generations of 8. A tenth of the edits change nothing, and a tenth diverge."""
    rng, plan = np.random.default_rng(seed), curve_plan(steps, -1 if loss else 1)

    def trained(recipe):
        accuracy = recipe.curve(steps) + rng.normal(0, noise, steps)
        return 3 * np.exp(-4 * accuracy) if loss else accuracy

    best = ("seed", Recipe(), trained(Recipe()))
    entries = [entry("seed", None, best[2])]
    for number in range(candidates):
        if number % 8 == 0:
            parent, recipe, unchanged = best
        luck, change = rng.random(), 0.015 * rng.lognormal(0, 0.8) * rng.normal(-0.6, 1)
        child = replace(recipe, diverges=rng.uniform(-0.3, 0.4)) if luck < 0.1 else edit(recipe, change, rng)
        curve = unchanged if luck > 0.9 else trained(child)
        entries.append(entry(f"c{number}", parent, curve))
        if plan.beats(curve[-1], best[2][-1]):
            best = (f"c{number}", child, curve)
    return Trace(f"simulation {seed}", plan, entries)
