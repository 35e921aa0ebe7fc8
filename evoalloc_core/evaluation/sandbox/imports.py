"""Preloading modules for forked processes, and choosing where their imports are looked for."""

from __future__ import annotations

import contextlib
import functools
import gc
import hashlib
import importlib
import importlib.machinery
import importlib.util
import itertools
import os
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, cast

from .workspace import Workspace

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


def newer_than(name: str) -> list[str]:
    """The modules imported after this one, newest first. Reading all names would copy every page with one."""
    with contextlib.suppress(RuntimeError):  # a thread is importing, and the next answer will tell of it
        return list(itertools.takewhile(name.__ne__, reversed(sys.modules)))
    return []


def precompile(path: Path) -> None:
    """Compile a module, and run none of it, so that no child has to. A child reports any error."""
    with contextlib.suppress(Exception), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if path.suffix == ".py" and path.stat().st_size < _PRECOMPILED_BYTES:
            _Loader(path.stem, str(path)).get_code(path.stem)


def use_precompiled(scratch: Path) -> None:
    """Let `import` take what `precompile` has made. No bytecode is written, so each child would compile."""
    machinery = importlib.machinery
    find = machinery.FileFinder.path_hook(
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (_Loader, machinery.SOURCE_SUFFIXES),
        (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
    )
    inside = f"{scratch}/"

    def finder_for(folder: str) -> Any:
        if not folder.startswith(inside):
            raise ImportError
        return find(folder)

    sys.path_hooks.insert(0, finder_for)


def load(path: Path) -> ModuleType:
    """Run a file as the module of its own name."""
    loader = _Loader(path.stem, str(path))
    # For Python 3.15 the stubs ask for `load_module`, which it has removed.
    spec = importlib.util.spec_from_file_location(loader.name, path, loader=cast("Any", loader))
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


class _Loader(importlib.machinery.SourceFileLoader):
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


def hide_ours() -> None:
    """Keep EvoAlloc's packages of common names from being found."""
    sys.meta_path.insert(0, _HideOurs)


def roots(workspace: Workspace) -> list[Path]:
    """The folders of the copy that must go on the import path of every interpreter that is started.

    They hold what is not installed, or the problem's own files. Any other installed module stays where it
    is, with whatever lies around it.
    """
    layout, root, found = workspace.layout, workspace.root, []
    own = [workspace.evaluator, *(root / name for name in layout.digests)]
    for top, place in layout.import_roots.items():
        folder = Path(os.path.normpath(root / place))
        holds_own = any(folder / top in (path.with_suffix(""), *path.parents) for path in own)
        if folder != workspace.evaluator.parent and (holds_own or not getattr(_spec(top), "origin", None)):
            found.append(folder)
    for name, digest in layout.digests.items():
        file = Path(name)
        installed = [
            start
            for start, other in _namesakes(file)
            if other.resolve() == Path(layout.original, name) or _digest(other) == digest
        ]
        found += [root.joinpath(*file.parts[:start]) for start in installed or _usual_start(root, file)]
    return list(dict.fromkeys(found))


def _usual_start(root: Path, file: Path) -> list[int]:
    """Where in its path a module's dotted name starts, if it lies in `src` or in a package."""
    folders = [root.joinpath(*file.parts[: end + 1]) for end in range(len(file.parts) - 1)]
    for start, folder in enumerate(folders):
        if (folder / "__init__.py").exists():
            return [] if _is_standard(folder.name) else [start]
        if folder.name == "src":
            return [] if _hides_a_module(folder, root / file) else [start + 1]
    return []


def _hides_a_module(folder: Path, own: Path) -> bool:
    """Whether first on the path it would, as a `src/queue.py` does that is meant to be `src.queue`."""
    files = folder.glob("*.py")
    return any(_is_standard(file.stem) if file == own else _spec(file.stem) for file in files)


def module_name(path: Path, folders: Iterable[str]) -> str | None:
    """The dotted name of a file that lies in a package in one of these folders."""
    for folder in (Path(each) for each in folders if Path(each) in path.parent.parents):
        parts = _module_parts(path.relative_to(folder))
        if path.suffix == ".py" and all(map(str.isidentifier, parts)) and _is_in_package(path, folder):
            return ".".join(parts)
    return None


def _is_in_package(path: Path, folder: Path) -> bool:
    return any((up / "__init__.py").exists() for up in path.parents if folder in up.parents)


def export(folders: Iterable[str | Path]) -> None:
    """Put these folders first on the import path of the interpreters that this process starts."""
    if names := list(map(str, folders)):
        os.environ["PYTHONPATH"] = os.pathsep.join([*names, *filter(None, [os.environ.get("PYTHONPATH")])])


def for_candidate(workspace: Workspace, folders: Sequence[Path]) -> tuple[list[str], list[str]]:
    """What a candidate in its own process puts before its import path, and after it.

    It can read little of the copy. So an installed original serves it, unless it has a package or several
    files of its own.
    """
    layout, names = workspace.layout, [str(folder) for folder in folders]
    is_alone = len(layout.digests) < 2 and not layout.package_files and workspace.program.stem != "__init__"
    return ([], names) if is_alone else (names, [])


def prefer(folder: Path, further: Sequence[Path]) -> None:
    """Let the modules in the evaluator's folder, then in the further ones, win over all others."""
    sys.path[:0] = map(str, dict.fromkeys((folder, *further)))
    export(further)
    local = {
        path.stem
        for each in (folder, *further)
        for path in (each.iterdir() if each.is_dir() else ())
        if path.stem in sys.modules and (path.suffix == ".py" or (path / "__init__.py").exists())
    } - {"__main__", *sys.builtin_module_names}
    if local:
        for name in [name for name in sys.modules if name.partition(".")[0] in local]:
            del sys.modules[name]


def namesake(files: Iterable[str]) -> tuple[str, str] | None:
    """A module that is named as one of these files of the problem, but found elsewhere, and its file."""
    for file in (Path(name) for name in files if name.endswith(".py")):
        for start, found in _namesakes(file):
            return ".".join(_module_parts(file)[start:]), str(found)
    return None


def _namesakes(file: Path) -> Iterator[tuple[int, Path]]:
    """Each importable file outside the copy whose path ends as this one does, and how many parts it lacks."""
    scratch = Path(os.environ["HOME"]).parent
    for start, top in enumerate(_module_parts(file)):
        spec = _spec(top)
        homes = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
        for found in (Path(home).parent.joinpath(*file.parts[start:]) for home in homes):
            if scratch not in found.parents and os.path.isfile(found):  # noqa: PTH113 - never raises
                yield start, found


def _module_parts(file: Path) -> tuple[str, ...]:
    return file.parent.parts if file.stem == "__init__" else (*file.parent.parts, file.stem)


def _spec(top: str) -> importlib.machinery.ModuleSpec | None:
    with contextlib.suppress(ImportError, ValueError):
        return importlib.util.find_spec(top) if top.isidentifier() else None
    return None


def _digest(path: Path) -> str:
    with contextlib.suppress(OSError, ValueError):
        return hashlib.sha256(path.read_text(encoding="utf-8-sig").encode()).hexdigest()
    return ""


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
    return parts[0] in _LIBRARIES or _is_standard(parts[0])


def _is_standard(top: str) -> bool:
    if top in sys.builtin_module_names:
        return True
    spec = _spec(top)
    if spec is None or spec.origin is None:
        return False
    origin = Path(spec.origin)
    return _STANDARD_LIBRARY in origin.parents and not {"site-packages", "dist-packages"} & {*origin.parts}
