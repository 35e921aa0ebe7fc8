"""What git ignores stays out of a run's copy, unless the problem seems to need it."""

import ast
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from fnmatch import translate
from itertools import islice
from pathlib import Path, PurePosixPath

from evoalloc_core.base.text import first_few
from evoalloc_core.evaluation.sandbox.workspace import listing
from evoalloc_core.evaluation.snapshot import MAX_FILES
from evoalloc_core.evaluation.surroundings import is_secret
from evoalloc_core.problems.git import GitIgnored
from evoalloc_core.problems.patterns import matches
from evoalloc_core.problems.problem import Problem
from evoalloc_core.problems.references import MOST_CHARACTERS, references_of
from evoalloc_core.problems.seeds import text_of
from evoalloc_core.programs.source import parse
from evoalloc_core.settings.run import Settings

WAY_OUT = "If the evaluator needs one, list it in the setting problem.include."
_WORD = re.compile(r"[\w.*+@-]+")
_FIELD = re.compile(r"\$?\{[\w:.]*\}|%\d*[ds]|\$\w+")
"""Where `format`, `%` or a shell fills something in."""
_PATH = re.compile(r"[\w.*/-]*[./][\w*]+")
_SEARCH = re.compile(r"\b(rglob|os\.walk)\(|\*/[\w*]")
"""Code that looks for files in folders that it does not name."""
_MODULES = (".py", ".so", ".dylib")
_PROSE = (".md", ".rst")
_LARGEST_LIST = 100_000
"""In bytes. A larger file is taken for data, and not for a script, a config or a list of other files."""
_IMPLIED = {"make": "Makefile", "node": "node_modules", "npm": "node_modules", "npx": "node_modules"}


def survey(problem: Problem, settings: Settings, *, store: Path) -> tuple[Problem, str]:
    """The problem with the paths that its copy leaves out, and a note for the user, which may be empty."""
    folder, by_git, ignored = problem.folder, GitIgnored(problem.folder), list[PurePosixPath]()

    def enters(entry: os.DirEntry[str]) -> bool:
        if (name := entry.path.removeprefix(f"{folder}/")) in by_git:
            ignored.append(PurePosixPath(name))
        return name not in by_git and _is_readable(entry)

    entries = islice(listing(folder, {store.resolve()}, enters), MAX_FILES + 1)  # copying refuses any more
    others = [PurePosixPath(name) for name, _ in entries]
    if not ignored:
        return problem, ""
    needs = _Needs(problem, settings, [*others, *ignored])
    copied, left_out = ([str(p) for p in ignored if (p in needs) == needed] for needed in (True, False))
    notes = {
        f"Ignored by git, and not copied: {first_few(left_out, 20)}. {WAY_OUT}": left_out,
        f"Ignored by git, but copied, as the problem may use it: {first_few(copied)}.": copied,
    }
    return replace(problem, ignored=tuple(left_out)), " ".join(note for note, due in notes.items() if due)


class _Needs:
    """The paths that a problem may use. A wrong yes only costs a copy, so any mention of a name counts."""

    def __init__(self, problem: Problem, settings: Settings, paths: list[PurePosixPath]) -> None:
        self._folder, evaluation = problem.folder, settings.evaluation
        self._evaluator = self._folder / problem.evaluator
        found = references_of(problem, settings).paths
        self._included = {
            self._folder / path
            for entry in settings.problem.include
            for path in (PurePosixPath(entry), *matches(self._folder, entry, "problem.include"))
        }
        self._included |= {self._folder / name for name in problem.surroundings.package_files}
        self._included |= {
            path
            for path in found
            if not (self._evaluator.is_relative_to(path) or (path / "__init__.py").exists())
        }
        code = {path for path in found if path.suffix in _MODULES}
        code |= {self._folder / name for name in (*problem.files, problem.evaluator)}
        self._needed = {place for file in code | self._included for place in (file, *file.parents)}
        used = [*evaluation.command, *evaluation.gate, *settings.sandbox.share, *settings.agent.share]
        self._words = _words([*used, str(evaluation.instances), str(evaluation.arguments)])
        self._searches = False
        self._read(code, {self._folder / path for path in paths if path.suffix not in _PROSE})
        patterns = [f"*{word}" if re.fullmatch(r"\.\w+", word) else word for word in self._words]
        wildcards = [word for word in patterns if re.search(r"\*.*\w\w|\w\w.*\*", word)]
        self._wildcard, self._secret_wildcard = _any_of(wildcards), _any_of(filter(is_secret, wildcards))

    def __contains__(self, path: PurePosixPath) -> bool:
        file = self._folder / path
        if file in self._needed or path.name in self._words or not self._included.isdisjoint(file.parents):
            return True
        if is_secret(path.name):  # `*.json` must not bring credentials.json
            return self._secret_wildcard.match(path.name) is not None
        return (
            (path.suffix in _MODULES and _is_in_package(file))
            or any(map(self._is_mentioned, path.parts))
            or (self._searches and self._holds_a_match(file))
        )

    def _is_mentioned(self, name: str) -> bool:
        """As it is, by a pattern, or by the start of a name that may be put together, as `case_7.npy` is."""
        stem = name.partition(".")[0]
        starts = (name, stem, stem.rstrip("0123456789"), stem.rstrip("0123456789_-"))
        return not self._words.isdisjoint(filter(None, starts)) or self._wildcard.match(name) is not None

    def _holds_a_match(self, folder: Path) -> bool:
        entries = listing(folder, set(), _is_readable) if folder.is_dir() and _is_readable(folder) else ()
        names = (entry.name for _, entry in islice(entries, MAX_FILES))
        return any(name in self._words or self._wildcard.match(name) for name in names)

    def _read(self, files: set[Path], others: set[Path]) -> None:
        """Collect the words of these files, and of the small text files that they name in turn."""
        left, unread = MOST_CHARACTERS, others - files
        while files:
            for file in sorted(files):
                text = text_of(file) if left > 0 else ""
                left -= len(text)
                tree = parse(text) if file.suffix == ".py" else None
                texts = [*_strings(tree)] if tree else [text]
                if file.parent != self._evaluator.parent and _is_in_package(file):
                    texts = [*filter(_PATH.fullmatch, texts)]  # a library's "build" or "data" is just a word
                elif tree and _SEARCH.search(text):
                    self._searches = True
                self._words |= _words(texts)
            files = {file for file in unread if file.name in self._words and _is_small(file)}
            unread -= files


def _any_of(wildcards: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, wildcards)) or "$^")


def _is_readable(path: os.PathLike[str]) -> bool:
    return os.access(path, os.R_OK)


def _is_small(file: Path) -> bool:
    return file.is_file() and file.stat().st_size <= _LARGEST_LIST


def _is_in_package(file: Path) -> bool:
    return file.with_name("__init__.py").exists()


def _words(texts: list[str]) -> set[str]:
    found = {word for text in texts for form in (text, _FIELD.sub("*", text)) for word in _WORD.findall(form)}
    found |= {part for text in texts if "\n" not in text for part in text.split("/")}  # with any spaces
    return found | {name for word, name in _IMPLIED.items() if word in found}


def _strings(tree: ast.Module) -> Iterator[str]:
    """Those that are neither docstrings nor error messages, with `*` for the fields of an f-string."""
    prose = set[ast.AST]()
    for node in ast.walk(tree):
        match node:
            case ast.Expr(value=text) | ast.Raise(exc=ast.Call(args=[text])):
                prose |= {text, *getattr(text, "values", ())}
            case ast.JoinedStr(values=parts) if node not in prose:
                yield "".join(str(part.value) if isinstance(part, ast.Constant) else "*" for part in parts)
            case ast.Constant(value=str(value)) if node not in prose:
                yield value
