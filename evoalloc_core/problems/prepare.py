"""From what the user typed to a problem and its settings."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from evoalloc_core.problems.load import load, locate, settings_layers
from evoalloc_core.problems.problem import Problem
from evoalloc_core.settings.layers import Layer, resolve
from evoalloc_core.settings.run import Settings


@dataclass(frozen=True)
class Prepared:
    problem: Problem
    settings: Settings
    notes: tuple[str, ...] = ()
    """Lines for the user: the peer that was detected, what was ignored, other config files."""


def prepare(name: str, *, config: Path | None = None, flags: Sequence[Layer] = ()) -> Prepared:
    """Read a built-in problem, or a folder in our style or a peer's. Nothing in it is executed."""
    folder = locate(name)
    layers = [*settings_layers(folder), *([Layer.from_file(config)] if config else [])]
    return Prepared(load(folder), resolve(layers, flags))
