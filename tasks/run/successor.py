"""The `evoalloc run` command that goes on from a run's best programs, with a change that no resume allows."""

import math
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from evoalloc_core.base.errors import BadInput
from evoalloc_core.problems.prepare import prepare
from evoalloc_core.problems.problem import Problem
from evoalloc_core.settings.layers import Layer
from evoalloc_core.settings.run import LIMITS, Settings
from storage.store import Store
from tasks.run.applying import is_built_in
from tasks.run.revision import FixedSetting, differences, flattened
from tasks.run.state import SNAPSHOT, Definition, stored_state

Values = dict[str, Any]
"""Settings by their dotted names."""

FLAGS = {
    "seed_from": "--seed-from",
    "allocator.name": "--allocator",
    "models": "--model",
    "dask.address": "--dask",
    **{
        name: "--" + name.replace("_", "-")
        for name in ("api_base", "preset", "learn_from", "seed", "workers", "generation_size", "lag", *LIMITS)
    },
}
"""The settings that have a flag of their own, in the order of the command."""
_NOT_INHERITED = {"seed_from": None, "comparison": None, "arm": None}


def with_command(refusal: FixedSetting, store: Store, run_id: str) -> BadInput:
    """The refusal, and on its last line a command that keeps all the run's other settings."""
    state, problem = stored_state(store, run_id), Definition.load(store.run_folder(run_id)).problem
    wanted, changed = flattened(state.settings) | _NOT_INHERITED, dict(refusal.changed)
    if "allocator.name" in changed:  # an allocator learns only from runs of its own
        wanted |= {"learn_from": None, "allocator.draft_first_strategy": False}
    if "models" in changed and state.settings.solver.enabled:  # else the new first model would be the solver
        changed.setdefault("solver.model", state.settings.solver.model)
    # In the other direction, its best programs are its worst.
    inherits = state.checkpoints[-1].best_id and changed.keys().isdisjoint({"direction", "seed_from"})
    changed = {"seed_from": run_id if inherits else state.settings.seed_from} | changed
    name, kept, remark = _source(problem, store.run_folder(run_id) / SNAPSHOT, wanted)
    if not changed["seed_from"]:
        del changed["seed_from"]
    if changed.get("evaluation.objectives"):  # the first of them decides these
        kept = {key: value for key, value in kept.items() if key not in ("direction", "evaluation.objective")}
    if not remark:
        try:
            _new_settings(name, kept | changed)
        except BadInput as error:
            return BadInput(f"{refusal} A new run would be refused too: {error}")
    words = ["evoalloc", "run", name, *_arguments(kept | changed), "--store", str(store.root)]
    start = "from its best programs" if inherits else "with that change"
    return BadInput(
        f"{refusal} {remark}This starts a new run {start}, with the same other settings and fresh limits:\n"
        f"  {shlex.join(words)}"
    )


def _source(problem: Problem, copy: Path, wanted: Values) -> tuple[str, Values, str]:
    """The problem as the command names it, the settings to give with it, and any remark on that choice."""
    folder = problem.folder
    name = problem.name if is_built_in(problem) else str(folder)
    if (kept := _to_give(name, wanted)) is not None:
        return name, kept, ""
    moved = {key: _moved(value, folder, copy) for key, value in wanted.items()}
    kept = _to_give(str(copy), moved)
    if kept is None or problem.surroundings.copied:  # in the copy, what lay outside is not in its place
        remark = f"{folder} no longer holds the problem, so put its present path in the command. "
        return name, _unusual(wanted) if kept is None else kept, remark
    if any(copy.glob("evaluate*.pickle")):
        return str(copy), kept, "Its functions were given in Python, and the command uses the run's copy. "
    remark = f"{folder} no longer holds the problem: the command has the run's copy, or give the new path. "
    return str(copy), kept, remark


def _moved(value: object, folder: Path, copy: Path) -> object:
    """With any path in the folder leading into its copy."""
    if isinstance(value, list):
        return [_moved(item, folder, copy) for item in value]
    is_inside = isinstance(value, str) and value.startswith(f"{folder}/")
    return str(copy / Path(str(value)).relative_to(folder)) if is_inside else value


def _to_give(name: str, wanted: Values) -> Values | None:
    """As few settings as make a new run of the problem have those wanted. None if it cannot be read.

    Its files and the defaults supply most, and one setting may decide another, so each is tried.
    """
    given = _unusual(wanted)
    while (missed := _missed(name, given, wanted)) and missed.keys() - given.keys():
        given |= missed
    if missed is None:
        return None
    for name_or_section in dict.fromkeys([*(key.partition(".")[0] for key in given), *given]):
        fewer = {
            key: value for key, value in given.items() if not f"{key}.".startswith(f"{name_or_section}.")
        }
        if (then := _missed(name, fewer, wanted)) is not None and then.keys() <= missed.keys():
            given = fewer
    return given


def _unusual(wanted: Values) -> Values:
    return differences(flattened(Settings()), wanted)


def _missed(name: str, given: Values, wanted: Values) -> Values | None:
    """The wanted settings that a new run would not have. None if it would be refused."""
    with suppress(BadInput):
        return differences(_new_settings(name, given), wanted)
    return None


def _new_settings(name: str, given: Values) -> Values:
    flags = [Layer.from_assignment(_assignment(key, value)) for key, value in given.items()]
    return flattened(prepare(name, flags=flags).settings)


def _arguments(values: Mapping[str, Any]) -> Iterator[str]:
    for key in dict.fromkeys([*(key for key in FLAGS if key in values), *values]):
        value = values[key]
        if key == "models" and value and all(model.keys() == {"name"} for model in value):
            yield from (word for model in value for word in (FLAGS[key], model["name"]))
        elif key in FLAGS and isinstance(value, str | int | float):
            yield from (FLAGS[key], str(value).removesuffix(".0") if isinstance(value, float) else str(value))
        else:
            yield from ("--set", _assignment(key, value))


def _assignment(key: str, value: object) -> str:
    """As `--set` reads it: YAML on one line, but for a setting that takes any text as it is."""
    if isinstance(value, str) and Layer.from_assignment(f"{key}={value}").values[key] == value.strip():
        return f"{key}={value.strip()}"
    text = yaml.dump([value], Dumper=_OneLine, default_flow_style=True, sort_keys=False, width=math.inf)
    return f"{key}={text.strip()[1:-1]}"


class _OneLine(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, '"' if "\n" in value else style)
