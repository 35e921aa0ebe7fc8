"""The coding agent's copy of the problem: what goes into it, and the program that is read back."""

import os
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path

from evoalloc_core.base.errors import BadInput
from evoalloc_core.evaluation.sandbox.layout import PARENT
from evoalloc_core.evaluation.sandbox.workspace import copy_file, listing
from evoalloc_core.problems.patterns import selected, tables_in
from evoalloc_core.problems.problem import Contract, Problem
from evoalloc_core.programs import blocks, bundle
from evoalloc_core.programs.edits import UnusableReply
from evoalloc_core.settings.files import read_text
from evoalloc_core.settings.run import Settings

_MOST_COMPARED = 100_000
"""Files that are looked at for other edits. An agent may have installed any number."""


class ProblemCopy:
    """Makes copies of the run's `snapshot`, and reads what was done to one.

    Nobody can tell which files `holdout()` reads. So where there is a holdout, a copy has only the program,
    the modules of its package that it imports, and what `agent.share` names.
    """

    def __init__(self, problem: Problem, snapshot: Path, contract: Contract, settings: Settings) -> None:
        self._problem, self._snapshot, self._settings = problem, snapshot, settings
        self.files = problem.files
        self.is_whole = not contract.holdout
        for pattern in () if self.is_whole else settings.agent.share:
            if not selected(snapshot, pattern, "agent.share", (*self._others, *problem.files)):
                raise BadInput(
                    f"agent.share names {pattern}, which is no file that the coding agent may have. It must "
                    "be in the problem's folder, and not be the evaluator, the settings or the questions."
                )

    @property
    def note(self) -> str:
        """For a user who may expect the agent to see the tests. It may be empty."""
        if self.is_whole or self._settings.agent.share:
            return ""
        return (
            "To keep the holdout from the coding agent, its copy has only the program. "
            "The setting agent.share adds files, such as tests."
        )

    def unpack(self, code: str) -> dict[str, str]:
        """A program's files, as a copy has them."""
        return self._problem.unpack(code)

    def make(self, folder: Path, code: str) -> None:
        """With the files of `code` in place of the seed's."""
        program = self.unpack(code)
        for name in (*self._others, *program):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            if (self._snapshot / name).is_file():
                copy_file(str(self._snapshot / name), str(folder / name), 0o600)
        for name, text in program.items():
            (folder / name).write_bytes(text.encode(errors="replace"))

    def program(self, folder: Path, parent: str) -> tuple[str, list[str]]:
        """The program in a copy, and the files in which it differs from `parent`.

        Raises `UnusableReply` if one of its files is no longer plain text.
        """
        before = self.unpack(parent)
        after = {name: _read(folder, name, old) for name, old in before.items()}
        if len(after) > 1 and any(map(bundle.is_separator, blocks.split_lines("\n".join(after.values())))):
            raise UnusableReply("it wrote a `FILE:` line of the kind that separates files")
        try:
            return bundle.join(after), [name for name in after if after[name] != before[name]]
        except blocks.UnbalancedMarkers as error:
            raise UnusableReply(f"it broke the evolve markers: {error}") from None

    def other_edits(self, folder: Path) -> list[str]:
        """The other files that were changed, added or deleted. Hidden ones are passed over."""
        shown = {name for name in self._others if not any(map(_is_hidden, name.split("/")))}
        found = set(islice(_files_in(folder), _MOST_COMPARED)) - {*self._problem.files}
        changed = {name for name in found & shown if _stamp(folder / name) != _stamp(self._snapshot / name)}
        return sorted(changed | (found ^ shown))

    @cached_property
    def _others(self) -> list[str]:
        """The files that a copy has besides the program's."""
        entries = listing(self._snapshot, set(), lambda entry: entry.name != PARENT)
        names = [name for name, entry in entries if entry.is_file() and name not in self._problem.files]
        if self.is_whole:
            return names
        imported = {name for name in self._problem.surroundings.package_files if name.endswith(".py")}
        shared = (selected(self._snapshot, each, "agent.share", names) for each in self._settings.agent.share)
        return sorted(imported.intersection(names).union(*shared) - self._withheld())

    def _withheld(self) -> set[str]:
        """What is known to hold the holdout, or to say where it is."""
        tables = tables_in(self._problem.folder, self._settings.questions)
        return {self._problem.evaluator, "evoalloc.yaml", "evoalloc.yml", *tables}


def _read(folder: Path, name: str, old: str) -> str:
    """As a seed is read. A link is never followed: it could bring any of the user's files into the store."""
    path = folder / name
    if not os.path.lexists(path):
        raise UnusableReply(f"it deleted {name}")
    if os.path.realpath(path) != str(path) or not path.is_file():
        raise UnusableReply(f"it made {name} a link, or something else that is no plain file")
    try:
        text = read_text(path)
    except BadInput:
        raise UnusableReply(f"{name} is no longer readable UTF-8 text of at most 2 MB") from None
    # Editors add and drop the end of the last line, which may be a frozen one.
    return text.removesuffix("\n") + "\n" * old.endswith("\n") if text and old else text


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__pycache__"


def _files_in(folder: Path) -> Iterator[str]:
    for place, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not _is_hidden(name)]
        yield from (os.path.relpath(f"{place}/{name}", folder) for name in files if not _is_hidden(name))


def _stamp(path: Path) -> tuple[int, int]:
    info = path.lstat()
    return info.st_size, info.st_mtime_ns
