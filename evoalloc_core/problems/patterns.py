"""Expanding the patterns of `problem.files` into the files that evolve."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from evoalloc_core.base.errors import BadInput
from evoalloc_core.problems.git import GitIgnored
from evoalloc_core.problems.redaction import without_keys
from evoalloc_core.problems.seeds import is_backup, text_of
from evoalloc_core.settings.files import MAX_BYTES
from evoalloc_core.settings.problem import QuestionSettings

MAX_FILES = 500
_WILDCARD = re.compile(r"[*?[]")
_TEST = re.compile(
    r"(.*/)?((tests?|__tests__)/.*|(test_.*|.*[_.](test|spec))\.\w+|(conftest|tests?)\.py|pytest\.ini)",
    re.IGNORECASE,
)
_CONFIGURATION = re.compile(r"(.*/)?(evoalloc\.ya?ml|pyproject\.toml|setup\.cfg|tox\.ini|.*\.env)")
"""It can turn tests off, or hold keys."""
_NOT_SOURCE = ("pyvenv.cfg", "conda-meta", "format.json")
"""A folder with one of these is a virtual environment or a store."""


def is_test(name: str) -> bool:
    """Whether a path in the problem is a test's, by the usual conventions."""
    return _TEST.fullmatch(name) is not None


def expand(folder: Path, entries: Sequence[str], judges: Collection[str]) -> tuple[str, ...]:
    """The files that the entries name, in their order. `judges` score a program, and match no pattern."""
    sources, files = _Sources(folder, judges), dict[str, None]()
    for entry in entries:
        if os.path.isdir(folder / entry):  # noqa: PTH112 - never raises
            raise BadInput(f"problem.files: {entry} is a folder. Write a pattern, such as {entry}/**/*.py.")
        if os.path.lexists(folder / entry) or not (entry.startswith("!") or _WILDCARD.search(entry)):
            files[entry] = None
        elif entry.startswith("!"):
            unwanted = set(matches(folder, entry[1:], "problem.files"))
            if not unwanted and not _WILDCARD.search(entry):
                raise BadInput(f"problem.files: {entry} names nothing in {folder}. Give its path from there.")
            files = {name: None for name in files if unwanted.isdisjoint(_with_folders(name))}
        else:
            files |= dict.fromkeys(sources.matching(entry))
    if entries and not files:
        raise BadInput("problem.files leaves no file. An entry with ! takes files from those before it.")
    return tuple(files)


def matches(folder: Path, pattern: str, setting: str) -> list[PurePosixPath]:
    """The files and folders that a pattern of this setting matches."""
    try:
        found = folder.glob(re.sub(r"(^|/)\*\*$", r"\1**/*", pattern))  # or only folders, before Python 3.13
        return [PurePosixPath(path.relative_to(folder)) for path in found]
    except (ValueError, NotImplementedError, OSError) as error:
        raise BadInput(
            f"{setting}: {pattern} is not a pattern ({error}). Write one such as src/**/*.py."
        ) from None


def selected(folder: Path, pattern: str, setting: str, names: Iterable[str]) -> set[str]:
    """Those of the files that a name or a pattern matches, or that are in a folder that it does."""
    found = {PurePosixPath(pattern), *matches(folder, pattern, setting)}
    return {name for name in names if not found.isdisjoint(_with_folders(name))}


def tables_in(folder: Path, questions: QuestionSettings) -> set[str]:
    """The paths from the folder to the tables of questions, and to what they link to."""
    tables = [Path(name).expanduser() for name in (questions.file, questions.holdout) if name]
    return {os.path.relpath(path, folder) for table in tables for path in (table, table.resolve())}


class _Sources:
    def __init__(self, folder: Path, judges: Collection[str]) -> None:
        self._folder, self._judges, self._ignored = folder, judges, GitIgnored(folder)

    def matching(self, pattern: str) -> Iterator[str]:
        """The matches that may evolve: a folder's own before its subfolders', and `__init__.py` first."""
        paths = sorted(
            matches(self._folder, pattern, "problem.files"),
            key=lambda p: (len(p.parts), p.stem != "__init__", p),
        )
        count, size, reasons = 0, 0, dict[str, PurePosixPath]()
        for path in paths:
            if reason := self._obstacle(path, pattern):
                reasons.setdefault(reason, path)
                continue
            count, size = count + 1, size + (self._folder / path).stat().st_size
            if count > MAX_FILES or size > MAX_BYTES:
                raise BadInput(
                    f"problem.files: {pattern} matches over {MAX_FILES} files or 2 MB, and a model reads "
                    "them all for each proposal. Narrow it to the files that should change."
                )
            yield str(path)
        if not paths:
            raise BadInput(f"problem.files: nothing in {self._folder} matches {pattern}. Check the pattern.")
        if not count:
            why = "; ".join(f"{path} {reason}" for reason, path in reasons.items())
            raise BadInput(
                f"problem.files: {pattern} matches no file that may evolve: {why}. "
                "Correct the pattern, or list a file by its name."
            )

    def _obstacle(self, path: PurePosixPath, pattern: str) -> str:
        """Why a match does not evolve, if it does not."""
        name, file = str(path), self._folder / path
        if name in self._ignored:
            return "is ignored by git"
        if is_backup(path.name) or re.search(r"(^|/)\.", name):
            return "is hidden or a backup"
        if any((self._folder / up / sign).exists() for up in path.parents[:-1] for sign in _NOT_SOURCE):
            return "is in a virtual environment or a store"
        if not file.is_file() or file.resolve() != self._folder.resolve() / path:
            return "is a folder, a link or behind a link"
        if name in self._judges or _CONFIGURATION.fullmatch(name):
            return "configures or scores the problem"
        if is_test(name) and not is_test(pattern):
            return "is a test"
        if not text_of(file).strip():
            return "is empty, over 2 MB or not UTF-8 text"
        return "" if without_keys(file) is None else "holds an API key"


def _with_folders(name: str) -> list[PurePosixPath]:
    return [PurePosixPath(name), *PurePosixPath(name).parents]
