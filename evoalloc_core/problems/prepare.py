"""From what the user typed to a problem and its settings."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from evoalloc_core.base.errors import BadInput
from evoalloc_core.problems.load import load, locate, settings_layers
from evoalloc_core.problems.peers import folders
from evoalloc_core.problems.problem import NATIVE, Problem
from evoalloc_core.settings.layers import Layer, combine, resolve
from evoalloc_core.settings.run import Settings


@dataclass(frozen=True)
class Prepared:
    problem: Problem
    settings: Settings
    notes: tuple[str, ...] = ()
    """Lines for the user: the peer that was detected, what was ignored, other config files."""


def prepare(name: str, *, config: Path | None = None, flags: Sequence[Layer] = ()) -> Prepared:
    """Read a built-in problem, or a folder in our style or a peer's. Nothing in it is executed.

    Whatever is set in our own terms wins over a peer's config.
    """
    folder = locate(name)
    layers = settings_layers(folder)
    if config and folders.config_style(config) == NATIVE:
        layers, config = [*layers, Layer.from_file(config)], None
    ours = combine([*layers, *flags])
    style = folders.style_of(folder, ours)
    theirs = folders.translate(folder, style, config, ours)
    settings = resolve([*theirs.layers, *layers], flags)
    return Prepared(load(folder, settings, style), settings, tuple(dict.fromkeys(theirs.notes)))


def changes_in(config: Path) -> Layer:
    """A file of settings for a run that exists."""
    if (form := folders.config_style(config)) != NATIVE:
        raise BadInput(
            f"{config} is in {form}'s style, which only a new run reads. Give the changes as flags, or "
            "start from this run's best programs: evoalloc run PROBLEM --config FILE --seed-from RUN"
        )
    return Layer.from_file(config)
