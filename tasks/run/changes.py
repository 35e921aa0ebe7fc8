"""What a program changes in the user's own files, as the run's copy of the problem has them."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from evoalloc_core.problems.problem import Problem
from evoalloc_core.programs.lines import lines_of
from evoalloc_core.programs.patches import SavedFile, patch
from storage.damage import command, damaged
from storage.programs import ScoredProgram
from storage.store import Store
from tasks.run.state import SNAPSHOT, Definition


@dataclass(frozen=True)
class Changes:
    program: ScoredProgram
    problem: Problem
    before: dict[str, bytes]
    """Each of the problem's files when the run began."""
    after: dict[str, bytes]
    """The same files, holding the program."""

    @property
    def changed(self) -> list[str]:
        return [name for name, data in self.after.items() if data != self.before[name]]

    @property
    def linked_outside(self) -> list[str]:
        """The changed files that a link leads to from the folder. Git does not follow one."""
        return [name for name in self.changed if self._behind_links(name) is None]

    def diff(self) -> bytes:
        """A patch for `git apply` in the problem's folder."""
        paths = {name: self._behind_links(name) or name for name in self.changed}
        # In the subfolder pkg of a repository, git takes a/pkg/x.py to be named from the root.
        place = _place_in_repository(self.problem.folder)
        prefix = place if any(path.startswith(place) for path in paths.values()) else ""
        return b"".join(
            patch(prefix + path, self.before[name], self.after[name]) for name, path in paths.items()
        )

    def _behind_links(self, name: str) -> str | None:
        folder, path = (Path(os.path.realpath(self.problem.folder / part)) for part in ("", name))
        return path.relative_to(folder).as_posix() if path.is_relative_to(folder) else None


def changes_of(store: Store, program: ScoredProgram) -> Changes:
    """From the first seed, which is the user's own files, whichever seed the program descends from."""
    run_folder = store.run_folder(program.run_id)
    problem = Definition.load(run_folder).problem
    seed, texts = problem.unpack(problem.seeds[0]), problem.unpack(program.code)
    before = {name: _original(run_folder, problem, name, text) for name, text in seed.items()}
    after = {
        name: data if texts[name] == seed[name] else SavedFile.of(data).holding(texts[name])
        for name, data in before.items()
    }
    return Changes(program, problem, before, after)


def _original(run_folder: Path, problem: Problem, name: str, seed: str) -> bytes:
    """From the run's copy. If that lacks it (`*.env` is never copied), the seed in the user's file's form."""
    copy = run_folder / SNAPSHOT / name
    with suppress(OSError, UnicodeDecodeError):
        if SavedFile.of(data := copy.read_bytes()).lines == lines_of(seed):
            return data
    with suppress(OSError, UnicodeDecodeError):
        return SavedFile.of((problem.folder / name).read_bytes()).holding(seed)
    cure = f"Put back the file as it was then. {command('best', run_folder)} still prints the program."
    raise damaged(run_folder, copy, "is not the seed that the run began with", cure=cure)


def _place_in_repository(folder: Path) -> str:
    """Such as `packages/pkg/`. Empty at a repository's root, and outside any."""
    root = next((each for each in (folder, *folder.parents) if os.path.lexists(each / ".git")), folder)
    return "".join(f"{part}/" for part in folder.relative_to(root).parts)
