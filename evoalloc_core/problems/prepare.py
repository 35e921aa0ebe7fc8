"""From what the user typed to a problem and its settings: finding the folder, and reading it."""

import difflib
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from evoalloc_core.base.errors import BadInput
from evoalloc_core.base.text import count, first_few
from evoalloc_core.problems import evaluators, seeds
from evoalloc_core.problems.patterns import expand, tables_in
from evoalloc_core.problems.peers import folders
from evoalloc_core.problems.peers.locating import config_style
from evoalloc_core.problems.problem import NATIVE, OPENEVOLVE, SKYDISCOVER, Problem
from evoalloc_core.problems.redaction import redacted
from evoalloc_core.settings.layers import Layer, combine, resolve, with_greedy_parents
from evoalloc_core.settings.run import Settings

_LARGE_KILOBYTES = 100


@dataclass(frozen=True)
class Prepared:
    problem: Problem
    settings: Settings
    notes: tuple[str, ...] = ()
    """Lines for the user: the peer that was detected, what was ignored, other config files."""


def prepare(
    name: str,
    *,
    config: Path | None = None,
    flags: Sequence[Layer] = (),
    greedy: bool = True,
    defaults: Sequence[Layer] = (),
) -> Prepared:
    """Read a built-in problem, or a folder in our style or a peer's. Nothing in it is executed.

    Whatever is set in our own terms wins over a peer's config. Without `greedy`, the built-in mutator gets
    the same archive as a model. Any file or flag wins over `defaults`.
    """
    folder = locate(name)
    layers = settings_layers(folder)
    settled = bool(combine(layers).problem.files)
    if config and config_style(config) == NATIVE:
        layers, config = [*layers, Layer.from_file(config)], None
    ours = combine([*layers, *flags])
    style, theirs = folders.translate(folder, config, ours, settled=settled)
    settings = resolve([*defaults, *theirs.layers, *layers], flags)
    settings = with_greedy_parents(settings) if greedy else settings
    problem, notes = load(folder, settings, style), theirs.notes
    if not settings.problem.files and problem.program not in seeds.named(
        folder, "initial", "initial_program"
    ):
        notes.append(f"The seed is {problem.program}. The setting problem.files names another.")
    if settings.problem.files and not {*settings.problem.files} <= {*problem.files}:
        notes.append(_matched(problem))
    return Prepared(problem, settings, tuple(dict.fromkeys(notes)))


def _matched(problem: Problem) -> str:
    kilobytes = len(problem.seeds[0].encode()) / 1000
    size = f"{count(len(problem.files), 'file')}, {kilobytes:,.1f} KB"
    note = f"problem.files matches {size}: {first_few(problem.files)}."
    costly = " A model reads them all for each proposal, so list only those that matter."
    return note + costly * (kilobytes > _LARGE_KILOBYTES)


def changes_in(config: Path) -> Layer:
    """A file of settings for a run that exists."""
    if (form := config_style(config)) != NATIVE:
        raise BadInput(
            f"{config} is in {form}'s style, which only a new run reads. Give the changes as flags, or "
            "start from this run's best programs: evoalloc run PROBLEM --config FILE --seed-from RUN"
        )
    return Layer.from_file(config)


BUILT_IN = Path(__file__).with_name("builtin")


def built_in_names() -> list[str]:
    return sorted(path.parent.name for path in BUILT_IN.glob("*/evaluator.py"))


def locate(name: str) -> Path:
    """The folder of a built-in problem, or the folder at that path. `./name` is always a path."""
    if name in built_in_names():
        return BUILT_IN / name
    folder = Path(name).expanduser()
    if name and folder.is_dir():
        if re.search("[\ud800-\udfff]", str(folder := folder.resolve())):
            raise BadInput(f"The path {str(folder)!a} is not UTF-8. Rename the folder.")
        return folder
    if folder.is_file():
        raise BadInput(f"{name} is a file. Give the problem's folder: {folder.parent}")
    close = difflib.get_close_matches(name, built_in_names(), 1)
    hint = f"Did you mean {close[0]}?" if close else f"The built-in ones: {', '.join(built_in_names())}."
    raise BadInput(f"{name!r} is neither a folder nor a built-in problem. {hint}")


def settings_layers(folder: Path) -> list[Layer]:
    found = [path for path in (folder / "evoalloc.yaml", folder / "evoalloc.yml") if path.exists()]
    if len(found) > 1:
        raise BadInput(f"{folder} has both evoalloc.yaml and evoalloc.yml. Keep one.")
    return [Layer.from_file(path) for path in found]


def load(folder: Path, settings: Settings, style: str) -> Problem:
    layout = settings.problem
    stems = (
        ("initial_program", "initial")
        if style in (OPENEVOLVE, SKYDISCOVER)
        else ("initial", "initial_program")
    )
    evaluator = layout.evaluator or evaluators.USUAL
    files = expand(folder, layout.files, _judges(folder, evaluator, settings)) or (
        seeds.find(folder, stems, evaluator),
    )
    if evaluator in files:
        raise BadInput(f"problem.files lists the evaluator, {evaluator}. A program must not score itself.")
    if tables := sorted(tables_in(folder, settings.questions).intersection(files)):
        raise BadInput(
            f"problem.files lists the questions, {tables[0]}. A program must not change its answers."
        )
    programs = seeds.read(folder, files, layout.seeds)
    if (layout.evaluator or not settings.evaluation.command) and not (folder / evaluator).is_file():
        raise evaluators.missing(folder, evaluator)
    return Problem(
        name=folder.name,
        folder=folder,
        program=files[0],
        seeds=programs,
        evaluator=evaluator,
        style=style,
        companions=files[1:],
        redacted={name: text for name, text in redacted(folder).items() if name not in (*files, evaluator)},
    )


def _judges(folder: Path, evaluator: str, settings: Settings) -> set[str]:
    """The evaluator, the helpers that it shares, the scripts that the command and the gate start, and any
    tables of questions with their `judge.py`."""
    words = (*settings.evaluation.command[:2], *settings.evaluation.gate[:2])
    scripts = (str(Path(evaluator).parent / word) for word in words if word.endswith((".py", ".sh")))
    tables = tables_in(folder, settings.questions)
    marking = [*tables, "judge.py"] if tables else []
    return {evaluator, *marking, *map(posixpath.normpath, (*scripts, *settings.sandbox.share))}
