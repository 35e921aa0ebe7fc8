"""Importing from a package that only re-exports names, without loading all that it offers.

`openai.types` defines some two thousand classes, of which LiteLLM names a few dozen.
"""

import ast
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec
from types import ModuleType


@contextmanager
def lazy_exports(package: str) -> Iterator[None]:
    """If this package or one below it is first imported inside, each of its names loads when it is used."""
    sys.meta_path.insert(0, finder := _LazyFinder(package))
    try:
        yield
    finally:
        sys.meta_path = [each for each in sys.meta_path if each is not finder]  # a thread may be reading it


class _LazyFinder:
    def __init__(self, package: str) -> None:
        self._prefix = f"{package}."

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if f"{name}.".startswith(self._prefix) else None
        if spec and spec.submodule_search_locations and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _LazyLoader(name, spec.loader.path)
        return spec


class _LazyLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        statements = ast.parse(self.get_data(self.path)).body
        origins = {
            alias.asname or alias.name: ("." * statement.level + (statement.module or ""), alias.name)
            for statement in statements
            if isinstance(statement, ast.ImportFrom)
            for alias in statement.names
        }
        if "*" in origins or not all(isinstance(each, ast.ImportFrom) and each.module for each in statements):
            super().exec_module(module)
            return

        def load(name: str) -> object:
            if name in origins:
                source, original = origins[name]
                setattr(module, name, value := getattr(import_module(source, self.name), original))
                return value
            if name.isidentifier() and find_spec(f".{name}", self.name):  # the imports would have set these
                return import_module(f".{name}", self.name)
            raise AttributeError(f"module {self.name!r} has no attribute {name!r}")

        vars(module).update(__getattr__=load, __all__=[name for name in origins if not name.startswith("_")])
        vars(module)["__dir__"] = lambda: {*vars(module), *origins}
