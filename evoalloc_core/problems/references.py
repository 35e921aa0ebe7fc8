"""The modules and paths that an evaluator names, found by reading its code and all that it imports."""

import ast
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from evoalloc_core.base.errors import BadInput
from evoalloc_core.problems.literals import UNKNOWN, Literals
from evoalloc_core.problems.problem import Problem
from evoalloc_core.programs.source import parse
from evoalloc_core.settings.files import read_text
from evoalloc_core.settings.run import Settings

MOST_CHARACTERS = 1_000_000
"""Of source to read. What only the rest names is not found."""
_PROVIDED = frozenset({*sys.stdlib_module_names, "evoalloc", "openevolve", "shinka", "skydiscover"})
_MOVES = "/\1"
"""Starts a path that is made from `__file__`, and so moves with a copy. One written out in full does not."""
_PATH = re.compile(rf"""({_MOVES}|(?<![\w./\0])\.\.(?=/|$))((?!{_MOVES}| \.\./)[^\n"])*""")
_LONGEST_TEXT = 1024
_PROJECT_FILES = (".git", "pyproject.toml", "setup.py")


class References:
    """What is found lies in the problem's folder or outside it, and exists."""

    def __init__(self, folder: Path, evaluator: Path, others: Sequence[Path]) -> None:
        """`others` are files that the evaluator runs, such as the seed."""
        self.paths: set[Path] = set()
        """Files, and folders that are needed whole, or whose place alone matters."""
        self.import_roots: dict[str, Path] = {}
        """For a top-level module that the code does not put on the path itself, the folder that holds it."""
        self.shortcuts: dict[str, Path] = {}
        """For the first part of a path that is written from a folder further up, what it means there."""
        self.package: Path | None = None
        """The top-level package of an evaluator that has relative imports."""
        self._evaluator, self._here = evaluator, evaluator.parent
        self._on_path = {self._here: None}
        project = next((up for up in folder.parents if _holds_any(up, _PROJECT_FILES)), folder)
        self._usual_roots = (folder, folder / "src", project, project / "src")
        self._names: dict[Path, dict[str, Any]] = {}
        self._left = MOST_CHARACTERS
        for file in (evaluator, *others):
            with suppress(RecursionError):
                self._follow(file)

    def _follow(self, file: Path) -> dict[str, Any]:
        """Note what a module names, and give the values of its variables."""
        if file in self._names:
            return self._names[file]
        literals = Literals(f"{_MOVES}{file}")
        self._names[file] = literals.names
        text = ""
        with suppress(BadInput):  # running it reports that
            text = read_text(file) if file.suffix == ".py" else ""
        if len(text) > self._left or not (tree := parse(text)):
            return literals.names
        self._left -= len(text)
        extends_path = "sys.path" in text or "addsitedir" in text
        whole, partial = set[ast.AST | None](), set[ast.AST | None]()  # paths, and other texts with parts
        for node, parent in literals.walk(tree):
            if parent in whole or (isinstance(parent, ast.Expr) and isinstance(node, ast.Constant)):
                whole.add(node)  # a part of a path, or a docstring, which only mentions what it names
            elif isinstance(node, ast.Import | ast.ImportFrom):
                literals.names |= self._imported(node, file)
            elif isinstance(node, ast.expr) and isinstance(value := literals.value(node), str):
                if value != UNKNOWN:
                    (whole if value.startswith((_MOVES, "..")) else partial).add(node)
                for path in self._named(value[:_LONGEST_TEXT], alone=parent not in partial):
                    self.paths.add(path)
                    if extends_path and path.is_dir():
                        self._on_path[path] = None
        return literals.names

    def _named(self, text: str, *, alone: bool) -> Iterator[Path]:
        """The paths in a text, which may be a command. `alone` is for one that is no part of another."""
        for found in _PATH.finditer(text):
            words = found[0].removeprefix(_MOVES).split(" ")  # a space may be in the path, or end it
            readings = (_known(" ".join(words[:count])) for count in range(len(words), 0, -1))
            paths = (Path(os.path.normpath(self._here / each)) for each in readings if each)
            yield from islice(filter(os.path.exists, paths), 1)
        if alone and re.match(r"[\w.-]+/", text) and (path := self._from_further_up(Path(_known(text)))):
            yield path

    def _from_further_up(self, written: Path) -> Path | None:
        """Peers are started anywhere, often at the root of a repository, and such paths begin there."""
        if len(written.parts) < 2 or ".." in written.parts or _holds_any(self._here, written.parts[:1]):
            return None
        start = next((up for up in self._here.parents if _holds_any(up, [written])), None)
        if start is None or Path.home().is_relative_to(start):
            return None
        self.shortcuts[written.parts[0]] = start / written.parts[0]
        return start / written

    def _imported(self, node: ast.Import | ast.ImportFrom, file: Path) -> dict[str, Any]:
        """The variables that an import brings."""
        brought: dict[str, Any] = {}
        for alias in node.names:
            module = getattr(node, "module", None)
            parts, own = [*(module.split(".") if module else ()), *alias.name.split(".")], alias.asname
            level = getattr(node, "level", 0)
            files = self._relative(parts, level, file) if level else self._absolute(parts, file)
            names = [self._follow(each) for each in files][-1] if files else {}
            brought |= {
                f"{own or alias.name}.{name}": item for name, item in names.items() if "." not in name
            }
            if alias.name == "*":
                brought |= {name: item for name, item in names.items() if not name.startswith("_")}
            elif isinstance(node, ast.ImportFrom):
                brought[own or alias.name] = names.get(alias.name, UNKNOWN)
        return brought

    def _absolute(self, parts: list[str], file: Path) -> list[Path]:
        if parts[0] in _PROVIDED:
            return []
        enclosing = [up.parent for up in (self._here, *self._here.parents) if up.name == parts[0]]
        roots = (*enclosing, *self._usual_roots)
        for place in (*self._on_path, *roots, file.parent):
            if files := self._modules(place, parts):
                if place in roots and place != self._here:
                    self.import_roots.setdefault(parts[0], place)
                return files
        return []

    def _relative(self, parts: list[str], level: int, file: Path) -> list[Path]:
        if level >= len(file.parents):
            return []
        top = start = file.parents[level - 1]
        while top.parent.name and _holds_any(top.parent, ["__init__.py"]):
            top = top.parent
        if file == self._evaluator:
            self.package = min(top, self.package or top)
        if self._here.is_relative_to(top):
            self.import_roots.setdefault(top.name, top.parent)
        return self._modules(top.parent, [*start.relative_to(top.parent).parts, *parts])

    def _modules(self, place: Path, parts: list[str]) -> list[Path]:
        """The files that an import from this place would run. A package is needed whole, for its data."""
        files = list(_module_files(place, parts))
        for file in files:
            self.paths |= {file, file.parent} if file.name == "__init__.py" else {file}
        return files


def references_of(problem: Problem, settings: Settings) -> References:
    """Those of the evaluator, the seed, and the scripts that the command and the gate run."""
    folder, evaluation = problem.folder, settings.evaluation
    evaluator = folder / problem.evaluator
    scripts = [evaluator.parent / word for word in (*evaluation.command, *evaluation.gate)]
    others = [*(folder / name for name in problem.files), *scripts]
    return References(folder, evaluator, [Path(os.path.normpath(path)) for path in others])


def package_files(problem: Problem) -> tuple[str, ...]:
    """What importing the seed's modules reads in their packages. The evaluator is never among it."""
    folder, found = problem.folder, set[Path]()
    packages: dict[Path, list[Path]] = {}
    for name in (Path(name) for name in problem.files if name.endswith(".py")):
        if inits := [init for up in name.parents[:-1] if (init := folder / up / "__init__.py").exists()]:
            packages.setdefault(inits[-1].parent, []).extend([*inits, folder / name])
    for top, modules in packages.items():
        used = {*modules, *References(folder, top / "__init__.py", modules).paths}
        found |= {path for path in used if top in path.parents and not _holds_any(path, ["__init__.py"])}
    evaluator = folder / problem.evaluator
    names = {path.relative_to(folder).as_posix() for path in found if not evaluator.is_relative_to(path)}
    return tuple(sorted(names - {*problem.files}))


def _module_files(place: Path, parts: list[str]) -> Iterator[Path]:
    for part in parts:
        if _holds_any(place / part, ["__init__.py"]):
            yield place / part / "__init__.py"
        elif _holds_any(place, [f"{part}.py"]):
            yield place / f"{part}.py"
            return
        elif part.isidentifier() and _holds_any(place, ["."]):
            yield from (*place.glob(f"{part}.so"), *place.glob(f"{part}.*.so"))
        place /= part


def _known(path: str) -> str:
    """Of a path whose end is computed, the folder that is known."""
    return path.partition(UNKNOWN)[0].rpartition("/")[0] if UNKNOWN in path else path


def _holds_any(folder: Path, names: Sequence[str | Path]) -> bool:
    return any(os.path.exists(folder / name) for name in names)  # noqa: PTH110 - never raises
