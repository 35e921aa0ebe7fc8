"""Preloading modules for forked processes, and hiding EvoAlloc's own packages from them."""

from __future__ import annotations

import contextlib
import functools
import gc
import importlib
import importlib.machinery
import importlib.util
import os
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from types import CodeType, ModuleType

_OUR_ROOT = Path(__file__).resolve().parents[3]
_OUR_COMMON_NAMES = ("flows", "storage", "tasks")
_STANDARD_LIBRARY = Path(os.__file__).parent
_PRECOMPILED_BYTES = 2**18
_LIBRARIES = ("numpy", "scipy")
# Importing these does something, or leaves state that children must not share.
_UNSAFE = frozenset(
    "__main__ _tkinter antigravity conftest distutils idlelib multiprocessing process readline rlcompleter "  # noqa: SIM905
    "test tests this tkinter turtle turtledemo".split()
)


def preload(names: Iterable[str]) -> None:
    """Import those of the modules that are safe to fork, so that later children get them for nothing."""
    wanted = [name for name in names if name not in sys.modules]
    for name in wanted:
        # A module that won't load here is left for the child to import.
        with contextlib.suppress(Exception):
            if _is_fork_safe(name):
                importlib.import_module(name)
    if wanted:
        gc.collect()
    gc.freeze()  # or a child's collector would touch, and so copy, every inherited page


def precompile(path: Path) -> None:
    """Compile a module, and run none of it, so that no child has to. A child reports any error."""
    with contextlib.suppress(Exception), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if path.suffix == ".py" and path.stat().st_size < _PRECOMPILED_BYTES:
            Loader(path.stem, str(path)).get_code(path.stem)


class Loader(importlib.machinery.SourceFileLoader):
    """Compiles the same text at the same path only once."""

    def get_code(self, fullname: str) -> CodeType:
        return _compiled(self.get_data(self.path), self.path)


@functools.cache
def _compiled(source: bytes, path: str) -> CodeType:
    return compile(source, path, "exec", dont_inherit=True)


def provide(package: str, **modules: ModuleType) -> None:
    """Make a package of these modules alone, whether or not the interpreter has one by that name."""
    parent = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(package, None, is_package=True))
    vars(parent).update(modules)
    sys.modules.update({package: parent, **{f"{package}.{name}": item for name, item in modules.items()}})


def reseed() -> None:
    """Keep children from drawing the same numbers. `random` reseeds itself, and scipy uses numpy's."""
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()


def prefer(folder: Path) -> None:
    """Let the modules in the evaluator's folder win over preloaded ones, and over EvoAlloc's."""
    sys.path.insert(0, str(folder))
    sys.meta_path.insert(0, _HideOurs)
    local = {
        path.stem
        for path in folder.iterdir()
        if path.stem in sys.modules and (path.suffix == ".py" or (path / "__init__.py").exists())
    } - {"__main__", *sys.builtin_module_names}
    if local:
        for name in [name for name in sys.modules if name.partition(".")[0] in local]:
            del sys.modules[name]


def namesake(files: Iterable[str]) -> tuple[str, str] | None:
    """A module that is named as one of these files of the problem, but found elsewhere, and its file."""
    scratch = Path(os.environ["HOME"]).parent
    for file in (Path(name) for name in files if name.endswith(".py")):
        parts = file.parent.parts if file.stem == "__init__" else (*file.parent.parts, file.stem)
        for start, top in enumerate(parts):
            with contextlib.suppress(ImportError, ValueError):
                spec = importlib.util.find_spec(top) if top.isidentifier() else None
                homes = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
                for found in (Path(home).parent.joinpath(*file.parts[start:]) for home in homes):
                    if scratch not in found.parents and found.is_file():
                        return ".".join(parts[start:]), str(found)
    return None


class _HideOurs:
    """Order on the path is not enough: our packages would beat a plain folder, or one appended later."""

    @staticmethod
    def find_spec(name: str, *_: object, **__: object) -> importlib.machinery.ModuleSpec | None:
        if name not in _OUR_COMMON_NAMES:
            return None
        elsewhere = [entry for entry in sys.path if Path(entry).resolve() != _OUR_ROOT]
        spec = importlib.machinery.PathFinder.find_spec(name, elsewhere)
        if spec is None and any(Path(entry).resolve() == _OUR_ROOT for entry in sys.path):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return spec


def _is_fork_safe(name: str) -> bool:
    parts = name.split(".")
    if _UNSAFE.intersection(parts):
        return False
    if parts[0] in _LIBRARIES or parts[0] in sys.builtin_module_names:
        return True
    spec = importlib.util.find_spec(parts[0])
    if spec is None or spec.origin is None:
        return False
    origin = Path(spec.origin)
    return _STANDARD_LIBRARY in origin.parents and not {"site-packages", "dist-packages"} & {*origin.parts}
