"""The forms that an evaluator can take, behind one interface."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import itertools
import sys
from collections.abc import Callable, Iterable, Mapping, Set
from pathlib import Path
from typing import Any

from . import plain

MAX_INSTANCES = 100_000


class Unusable(Exception):
    """The evaluator does not keep its side of the contract."""


class Evaluator:
    """What the host can ask of a child. Every method returns plain data."""

    def __init__(self, path: Path, program: Path) -> None:
        self._path = path
        self._program = str(program)
        self._functions: dict[str, Callable[..., object]] = {}
        self._kind = ""

    def load(self) -> str:
        """Import the evaluator, and return the kind of its contract."""
        loader = importlib.machinery.SourceFileLoader(self._path.stem, str(self._path))
        spec = importlib.util.spec_from_file_location(loader.name, self._path, loader=loader)
        assert spec is not None
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        loader.exec_module(module)
        self._functions = {name: value for name, value in vars(module).items() if callable(value)}
        self._kind = _kind(self._functions.keys())
        return self._kind

    def instances(self) -> list[Any]:
        found = _listed("instances", self._functions["instances"]())
        if not found:
            raise Unusable("instances() returned an empty list. Return at least one instance.")
        return found

    def holdout(self) -> list[Any]:
        return _listed("holdout", self._functions["holdout"]()) if "holdout" in self._functions else []

    def evaluate(self, instance: object) -> object:
        if self._kind == "instances":
            return plain.result(self._functions["evaluate_instance"](self._program, instance))
        return plain.result(self._functions["evaluate"](self._program))


def _kind(names: Set[str]) -> str:
    if "instances" in names and "evaluate_instance" in names:
        return "instances"
    if "evaluate" in names:
        return "single"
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
