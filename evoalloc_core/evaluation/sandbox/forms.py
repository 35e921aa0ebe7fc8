"""The forms that an evaluator can take, behind one interface."""

from __future__ import annotations

import importlib
import itertools
import json
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Set
from pathlib import Path
from types import ModuleType
from typing import Any

from . import aggregates, calling, command, imports, libraries, plain, reporting, shims
from .script import Script
from .shims.openevolve import to_result
from .workspace import Workspace, version

MAX_INSTANCES = 100_000
MAX_RETURNED = 1_000_000


class Unusable(Exception):
    """The evaluator lacks a function that it needs, or gives nothing that can be used."""


class Evaluator:
    """What the host can ask of an evaluator's process. Every method returns plain data."""

    def __init__(self, workspace: Workspace, terminal: command.Terminal | None) -> None:
        self._path, self._module, self._terminal = workspace.evaluator, workspace.layout.module, terminal
        self._root, self._program = workspace.root, str(workspace.program)
        self._functions: dict[str, Callable[..., object]] = {}
        self._instances: Callable[[], object] | None = None
        self._evaluate: Callable[[Any], object]
        self._script: Script
        self._form: Mapping[str, Any] = {}

    def gate(self, words: list[str], watched: Iterable[str] = ()) -> list[str]:
        """Run the gate, and return those of the watched files of the problem that changed meanwhile."""
        before = {name: version(self._root / name) for name in watched}
        command.gate(words, self._program)
        return [name for name in before if version(self._root / name) != before[name]]

    def load(self, form: Mapping[str, Any]) -> str:
        """Make ready to evaluate, and return the kind of contract. `form` holds settings, and the `style`."""
        self._form = form
        if form["command"]:
            return self._load_command(form["command"], form["instances"])
        if form["style"] != "native":
            shims.install()
        if form["style"] != "ShinkaEvolve":
            return self._load_module(form["arguments"], form["stages"])
        self._script = Script(self._path, self._module, self._program, form["arguments"], form["objective"])
        self._evaluate = self._script.evaluate
        return "script"

    def ping(self) -> None:
        """Shows that the process is alive."""

    def instances(self) -> list[Any]:
        """An evaluator that lists none is left to take them from a table of questions."""
        if self._instances is None:
            return []
        found = _listed("instances", self._instances())
        if not found:
            raise Unusable("instances() returned an empty list. Return at least one instance.")
        return found

    def holdout(self) -> list[Any]:
        return _listed("holdout", self._functions["holdout"]()) if "holdout" in self._functions else []

    def interpreter(self) -> tuple[str, list[str]]:
        """Its version, and the well-known libraries that it can import."""
        return f"{sys.version_info.major}.{sys.version_info.minor}", libraries.installed()

    def split(self) -> tuple[int, str]:
        return self._script.split()

    def evaluate(self, instance: object) -> object:
        returned = calling.finished(self._evaluate(instance), self._form)
        if self._form["aggregate"] in aggregates.NAMES:
            return self._plain(returned)
        # The score is the aggregate function's to give, so any result will do that is not marked as failed.
        marks = returned if isinstance(returned, Mapping) else {}
        kept = {name: plain.result(marks[name]) for name in ("valid", "feedback") if name in marks}
        return self._carrying(_whole(returned) if marks.get("valid", True) else None) | kept

    def aggregate(self, request: Mapping[str, Any]) -> object:
        """What the aggregate function makes of some `results` after each group of `changes` to them."""
        function, totals = self._functions[self._form["aggregate"]], list[object]()
        results = {place: json.loads(text) for place, text in request["results"]}
        for group in request["changes"]:
            results.update((place, json.loads(text)) for place, text in group)
            last = group is request["changes"][-1] and request["whole"]
            try:
                total = self._plain(calling.awaited(function([results[place] for place in sorted(results)])))
            except Exception:
                if last:
                    raise
                total = None  # it need not take a mixture of two programs' results
            keys = (self._form["objective"], "score", "combined_score")
            if isinstance(total, Mapping) and not last:
                total = {key: total[key] for key in keys if key in total}
            totals.append(total)
        return self._carrying(totals)

    def check_aggregate(self) -> None:
        if (name := self._form["aggregate"]) not in (*aggregates.NAMES, *self._functions):
            raise Unusable(
                f"evaluation.aggregate is {name!r}, and it defines no function {name}(results). "
                f"Define one, or choose among {', '.join(aggregates.NAMES)}."
            )

    def functions(self) -> list[str]:
        return list(self._functions)

    def namesake(self, files: list[str]) -> tuple[str, str] | None:
        return imports.namesake(files)

    def records(self, name: str) -> str:
        """The text of a file that every process of the evaluation can append to. The first call makes it."""
        (path := Path(os.environ[reporting.FOLDER], name)).touch()
        return path.read_text(errors="replace")

    def _carrying(self, value: object) -> dict[str, object]:
        """A result that only takes a value to the host, uncut."""
        return {self._form["objective"] or "score": 0, "returned": json.dumps(value)}

    def _plain(self, returned: object) -> object:
        from_peer = self._form["style"] in ("OpenEvolve", "SkyDiscover")
        return plain.result(to_result(returned, self._form["objective"]) if from_peer else returned)

    def _load_command(self, words: list[str], instances: list[Any]) -> str:
        if bool(instances) != any("{instance}" in word for word in words):
            raise Unusable("Give both evaluation.instances and {instance} in evaluation.command, or neither.")
        self._instances = lambda: instances
        self._evaluate = lambda instance: command.run(words, self._program, instance, self._terminal)
        return "instances" if instances else "single"

    def _load_module(self, arguments: Mapping[str, Any], most_stages: int | None) -> str:
        sys.modules["__main__"] = ModuleType("__main__")  # or a spawned pool would start our server again
        module = importlib.import_module(self._module) if self._module else imports.load(self._path)
        functions = self._functions = {name: value for name, value in vars(module).items() if callable(value)}
        names = (f"evaluate_stage{number + 1}" for number in range(len(functions)))
        stages = list(itertools.takewhile(functions.__contains__, names))[:most_stages]
        if _has_instances(functions.keys(), staged=bool(stages)):
            self._instances = functions.get("instances")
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
        return True
    raise Unusable(
        "It defines no function to call. Define evaluate(program_path), "
        "or both instances() and evaluate_instance(program_path, instance)."
    )


def _whole(returned: object) -> object:
    """An instance's result for an aggregate function, which must get all of it."""
    try:
        if len(json.dumps(value := plain.exactly(returned))) <= MAX_RETURNED:
            return value
        fault = f"over {MAX_RETURNED:,} characters of JSON"
    except ValueError as error:
        fault = f"{error}, which is not JSON"
    raise Unusable(
        f"The instance's result holds {fault}. Return the counts that the aggregate function needs."
    )


def _listed(name: str, returned: object) -> list[Any]:
    returned = calling.awaited(returned)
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
