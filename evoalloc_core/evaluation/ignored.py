"""What git ignores stays out of a run's copy, unless the problem seems to need it."""

import ast
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import translate
from itertools import islice
from pathlib import Path, PurePosixPath

from evoalloc_core.base.text import first_few
from evoalloc_core.evaluation.sandbox.workspace import listing
from evoalloc_core.evaluation.snapshot import MAX_FILES
from evoalloc_core.problems.git import GitIgnored
from evoalloc_core.problems.patterns import matches
from evoalloc_core.problems.problem import Problem
from evoalloc_core.problems.references import MOST_CHARACTERS, references_of
from evoalloc_core.problems.seeds import text_of
from evoalloc_core.programs.source import parse
from evoalloc_core.settings.run import Settings

WAY_OUT = "If the evaluator needs one, list it in the setting problem.include."
_WORD = re.compile(r"[\w.*+@-]+")
_PATH = re.compile(r"[\w.*/-]*[./][\w*]+")
_MODULES = (".py", ".so", ".dylib")
_SCRIPTS = (".py", ".sh", ".yaml", ".yml", ".json")
_IMPLIED = {"make": "Makefile", "node": "node_modules", "npm": "node_modules", "npx": "node_modules"}


def survey(problem: Problem, settings: Settings, *, store: Path) -> tuple[Problem, str]:
    """The problem with the paths that its copy leaves out, and a note for the user, which may be empty."""
    folder, by_git, ignored = problem.folder, GitIgnored(problem.folder), list[PurePosixPath]()

    def enters(entry: os.DirEntry[str]) -> bool:
        if (name := entry.path.removeprefix(f"{folder}/")) in by_git:
            ignored.append(PurePosixPath(name))
        return name not in by_git and os.access(entry, os.R_OK)

    entries = islice(listing(folder, {store.resolve()}, enters), MAX_FILES + 1)  # copying refuses any more
    others = [PurePosixPath(name) for name, _ in entries]
    if not ignored:
        return problem, ""
    needs = _Needs(problem, settings, [*others, *ignored])
    copied, left_out = ([str(p) for p in ignored if (p in needs) == needed] for needed in (True, False))
    notes = {
        f"Ignored by git, and not copied: {first_few(left_out)}. {WAY_OUT}": left_out,
        f"Ignored by git, but copied, as the problem may use it: {first_few(copied)}.": copied,
    }
    return replace(problem, ignored=tuple(left_out)), " ".join(note for note, due in notes.items() if due)


class _Needs:
    """The paths that a problem may use. A wrong yes only costs a copy, so any mention of a name counts."""

    def __init__(self, problem: Problem, settings: Settings, paths: list[PurePosixPath]) -> None:
        self._folder, evaluation = problem.folder, settings.evaluation
        self._included = {
            self._folder / path
            for entry in settings.problem.include
            for path in (PurePosixPath(entry), *matches(self._folder, entry, "problem.include"))
        }
        used = [*evaluation.command, *evaluation.gate, *settings.sandbox.share]
        used += map(str, (evaluation.instances, evaluation.arguments))
        self._words = _words(used)
        code = {path for path in references_of(problem, settings).paths if path.suffix in _MODULES}
        code |= {self._folder / name for name in (*problem.files, problem.evaluator)}
        self._included |= {self._folder / name for name in problem.surroundings.package_files}
        self._evaluator = self._folder / problem.evaluator
        self._needed = {place for file in code | self._included for place in (file, *file.parents)}
        self._read(code, [self._folder / p for p in paths if p.suffix in _SCRIPTS or p.name == "Makefile"])
        wildcards = [word for word in self._words if re.search(r"\*.*\w\w|\w\w.*\*", word)]
        self._wildcard = re.compile("|".join(map(translate, wildcards)) or "$^")

    def __contains__(self, path: PurePosixPath) -> bool:
        file = self._folder / path
        return (
            file in self._needed
            or (path.suffix in _MODULES and _is_in_package(file))
            or any(part in self._words or self._wildcard.match(part) for part in path.parts)
            or not self._included.isdisjoint(file.parents)
        )

    def _read(self, files: set[Path], scripts: list[Path]) -> None:
        """Collect the words of these files, and of the scripts and configs that they name in turn."""
        left, unread = MOST_CHARACTERS, set(scripts) - files
        while files:
            for file in sorted(files):
                text = text_of(file) if left > 0 else ""
                left -= len(text)
                tree = parse(text) if file.suffix == ".py" else None
                texts = [*_strings(tree)] if tree else [text]
                if file.parent != self._evaluator.parent and _is_in_package(file):
                    texts = [*filter(_PATH.fullmatch, texts)]  # a library's "build" or "data" is just a word
                self._words |= _words(texts)
            files = {script for script in unread if script.name in self._words}
            unread -= files


def _is_in_package(file: Path) -> bool:
    return file.with_name("__init__.py").exists()


def _words(texts: list[str]) -> set[str]:
    found = {word for text in texts for word in _WORD.findall(text)}
    found |= {part for text in texts if "\n" not in text for part in text.split("/")}  # with any spaces
    return found | {name for word, name in _IMPLIED.items() if word in found}


def _strings(tree: ast.Module) -> Iterator[str]:
    """Those that are not docstrings, with `*` for the fields of an f-string."""
    prose = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        if isinstance(node, ast.JoinedStr):
            yield "".join(str(part.value) if isinstance(part, ast.Constant) else "*" for part in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in prose:
            yield node.value
