"""The forms that an evaluator can take, behind one interface."""

from __future__ import annotations

import importlib.util
import itertools
import sys
from collections.abc import Callable, Iterable, Mapping, Set
from pathlib import Path
from types import ModuleType
from typing import Any

from . import command, imports, plain, shims
from .script import Script
from .shims.openevolve import to_result

MAX_INSTANCES = 100_000


class Unusable(Exception):
    """The evaluator lacks a function that it needs, or gives nothing that can be used."""


class Evaluator:
    """What the host can ask of an evaluator's process. Every method returns plain data."""

    def __init__(self, path: Path, program: Path) -> None:
        self._path = path
        self._program = str(program)
        self._functions: dict[str, Callable[..., object]] = {}
        self._instances: Callable[[], object] = list
        self._evaluate: Callable[[Any], object]
        self._script: Script
        self._openevolve_style = False

    def load(self, form: Mapping[str, Any]) -> str:
        """Make ready to evaluate, and return the kind of contract. `form` holds settings, and the `style`."""
        self._openevolve_style = form["style"] in ("OpenEvolve", "SkyDiscover")
        if form["command"]:
            return self._load_command(form["command"], form["instances"])
        if form["style"] != "native":
            shims.install()
        if form["style"] != "ShinkaEvolve":
            return self._load_module(form["arguments"], form["stages"])
        self._script = Script(self._path, self._program, form["arguments"], form["objective"])
        self._evaluate = self._script.evaluate
        return "script"

    def ping(self) -> None:
        """Shows that the process is alive."""

    def instances(self) -> list[Any]:
        found = _listed("instances", self._instances())
        if not found:
            raise Unusable("instances() returned an empty list. Return at least one instance.")
        return found

    def holdout(self) -> list[Any]:
        return _listed("holdout", self._functions["holdout"]()) if "holdout" in self._functions else []

    def split(self) -> tuple[int, str]:
        return self._script.split()

    def evaluate(self, instance: object) -> object:
        try:
            returned = self._evaluate(instance)
        except command.CommandFailed as failure:
            raise Unusable(str(failure)) from None
        return plain.result(to_result(returned) if self._openevolve_style else returned)

    def _load_command(self, words: list[str], instances: list[Any]) -> str:
        if bool(instances) != any("{instance}" in word for word in words):
            raise Unusable("Give both evaluation.instances and {instance} in evaluation.command, or neither.")
        self._instances = lambda: instances
        self._evaluate = lambda instance: command.run(words, self._program, instance)
        return "instances" if instances else "single"

    def _load_module(self, arguments: Mapping[str, Any], most_stages: int) -> str:
        sys.modules["__main__"] = ModuleType("__main__")  # or a spawned pool would start our server again
        loader = imports.Loader(self._path.stem, str(self._path))
        spec = importlib.util.spec_from_file_location(loader.name, self._path, loader=loader)
        assert spec is not None
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        loader.exec_module(module)
        functions = self._functions = {name: value for name, value in vars(module).items() if callable(value)}
        names = (f"evaluate_stage{number + 1}" for number in range(most_stages))
        stages = list(itertools.takewhile(functions.__contains__, names))
        if _has_instances(functions.keys(), staged=bool(stages)):
            self._instances = functions["instances"]
            self._evaluate = lambda instance: functions["evaluate_instance"](self._program, instance)
            return "instances"
        first = stages[0] if stages else "evaluate"
        self._instances = lambda: stages
        self._evaluate = lambda stage: functions[stage if stage in stages else first](
            self._program, **arguments
        )
        return "stages" if len(stages) > 1 else "single"


def _has_instances(names: Set[str], *, staged: bool) -> bool:
    if "instances" in names and "evaluate_instance" in names:
        return True
    if staged or "evaluate" in names:
        return False
    if "instances" in names:
        raise Unusable("It defines instances() but no evaluate_instance(program_path, instance). Add that.")
    if "evaluate_instance" in names:
        raise Unusable("It defines evaluate_instance() but no function instances() to list them. Add that.")
    raise Unusable(
        "It defines no function to call. Define evaluate(program_path), "
        "or both instances() and evaluate_instance(program_path, instance)."
    )


def _listed(name: str, returned: object) -> list[Any]:
    if isinstance(returned, (str, bytes, Mapping, set, frozenset)) or not isinstance(returned, Iterable):
        raise Unusable(f"{name}() returned a {type(returned).__name__}. Return a list of JSON values.")
    items = list(itertools.islice(returned, MAX_INSTANCES + 1))
    if len(items) > MAX_INSTANCES:
        raise Unusable(f"{name}() returned over {MAX_INSTANCES:,} instances. Group them, or return a sample.")
    try:
        return [plain.exactly(item) for item in items]
    except ValueError as error:
        raise Unusable(
            f"{name}() returned {error}, which is not JSON. "
            "Return seeds or file names, and build the data in evaluate_instance()."
        ) from None
