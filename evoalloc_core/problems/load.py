"""Finding a problem by name or path, and reading its folder."""

import difflib
from pathlib import Path

from evoalloc_core.errors import BadInput
from evoalloc_core.problems.problem import Problem
from evoalloc_core.programs.blocks import UnbalancedMarkers, editable
from evoalloc_core.settings.files import read_text
from evoalloc_core.settings.layers import Layer

BUILT_IN = Path(__file__).with_name("builtin")


def built_in_names() -> list[str]:
    return sorted(path.parent.name for path in BUILT_IN.glob("*/evaluator.py"))


def locate(name: str) -> Path:
    """The folder of a built-in problem, or the folder at that path. `./name` is always a path."""
    if name in built_in_names():
        return BUILT_IN / name
    folder = Path(name).expanduser()
    if name and folder.is_dir():
        return folder.resolve()
    if folder.is_file():
        raise BadInput(f"{name} is a file. Give the problem's folder: {folder.parent}")
    close = difflib.get_close_matches(name, built_in_names(), 1)
    hint = f"Did you mean {close[0]}?" if close else f"The built-in ones: {', '.join(built_in_names())}."
    raise BadInput(f"{name!r} is neither a folder nor a built-in problem. {hint}")


def settings_layers(folder: Path) -> list[Layer]:
    path = folder / "evoalloc.yaml"
    return [Layer.from_file(path)] if path.exists() else []


def load(folder: Path) -> Problem:
    seeds = sorted(folder.glob("initial.*"))
    if len(seeds) != 1:
        raise BadInput(f"{folder} must hold one seed program, such as initial.py; it has {len(seeds)}.")
    code = read_text(seeds[0])
    try:
        editable(code)
    except UnbalancedMarkers as error:
        raise BadInput(f"{seeds[0]}: {error}. Give each block both markers.") from None
    return Problem(name=folder.name, folder=folder, program=seeds[0].name, seeds=(code,))
