"""What an evaluator uses outside its problem's folder: choosing what to copy, and linking what is granted."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from evoalloc_core.base.errors import BadInput
from evoalloc_core.base.text import first_few
from evoalloc_core.evaluation.containment import Containment
from evoalloc_core.evaluation.sandbox.layout import Layout, without_dots
from evoalloc_core.evaluation.sandbox.workspace import copy_file, is_copied, listing
from evoalloc_core.evaluation.snapshot import make_durable
from evoalloc_core.problems.problem import Problem, Surroundings
from evoalloc_core.problems.redaction import without_keys
from evoalloc_core.problems.references import package_files, references_of
from evoalloc_core.settings.evaluation import SandboxSettings
from evoalloc_core.settings.run import Settings

MAX_FILES = 10_000
MAX_BYTES = 256 * 2**20
_SECRET_NAME = re.compile(
    r"^\.|secret(?!ar)|credential|password|service.?account|^id_(rsa|dsa|ecdsa|ed25519)|(^|[_-])token($|\.)"
    r"|(api|access|private|openai|anthropic|gemini|openrouter).?key|\.(pem|key|p12|pfx|ppk)$",
    re.IGNORECASE,
)


def survey(problem: Problem, settings: Settings, *, store: Path) -> tuple[Problem, str]:
    """The problem with its surroundings, and a note on them for the user, which may be empty."""
    folder, found = problem.folder, references_of(problem, settings)
    evaluator = folder / problem.evaluator
    outside = {path for path in found.paths if not path.is_relative_to(folder)}
    selection = _Selection(folder, settings, store)
    copied, refused = _choose(selection, _needed(folder, outside), list(_granted(settings.sandbox)))
    used = [*outside, *found.import_roots.values(), *found.shortcuts.values()]
    surroundings = Surroundings(
        height=_height(folder, used),
        copied=tuple(os.path.relpath(path, folder) for path in copied),
        import_roots={name: os.path.relpath(root, folder) for name, root in found.import_roots.items()},
        shortcuts={name: os.path.relpath(path, folder) for name, path in found.shortcuts.items()},
        module=".".join(evaluator.with_suffix("").relative_to(top.parent).parts)
        if (top := found.package)
        else None,
        package_files=package_files(problem),
    )
    notes = {
        f"The run also copies what the evaluator uses outside its folder: {_listed(folder, copied)}.": copied,
        f"Not copied, as too large or too private: {_listed(folder, refused)}. "
        "If the evaluator needs such a path, grant that with sandbox.read.": refused,
    }
    return replace(problem, surroundings=surroundings), " ".join(note for note, due in notes.items() if due)


def add_to(copy: Path, problem: Problem, settings: Settings, *, store: Path) -> None:
    """Put the surroundings in the run's copy of the problem, without the API keys in their configs."""
    folder, files, selection = problem.folder, [], _Selection(problem.folder, settings, store)
    try:
        for name in problem.surroundings.copied:
            for path in selection.entries(Path(os.path.normpath(folder / name))):
                target = copy / without_dots(os.path.relpath(path, folder))
                (target if path.is_dir() else target.parent).mkdir(parents=True, exist_ok=True)
                if (text := without_keys(path)) is not None:
                    target.write_bytes(text.encode())
                elif path.is_file():
                    copy_file(str(path), str(target))
                files += [target] if target.is_file() else []
        make_durable(files)
    except OSError as error:
        raise BadInput(f"Cannot copy what the evaluator uses: {error}. Fix that.") from None


def layout_of(problem: Problem, containment: Containment) -> Layout:
    """What is granted shows beside the copy where it lies beside the original."""
    original, surroundings = (containment.original or problem.folder).absolute(), problem.surroundings
    granted = [path for path in _granted(containment.settings) if not path.is_relative_to(original)]
    here = Path(problem.evaluator).parent
    links = {os.path.relpath(path, original): os.path.realpath(path) for path in granted}
    seed = problem.unpack(problem.seeds[0]) if problem.seeds else {}
    return Layout(
        original=str(original),
        height=max(surroundings.height, _height(original, granted)),
        links=links | {str(here / name): path for name, path in surroundings.shortcuts.items()},
        import_roots=dict(surroundings.import_roots),
        module=surroundings.module,
        digests={
            name: hashlib.sha256(text.encode(errors="replace")).hexdigest()
            for name, text in seed.items()
            if name.endswith(".py")
        },
        package_files=surroundings.package_files,
    )


def _granted(settings: SandboxSettings) -> Iterator[Path]:
    for name in (*settings.read, *settings.write):
        yield Path(os.path.abspath(os.path.expanduser(name)))  # noqa: PTH100, PTH111 - links are kept


def _needed(folder: Path, named: set[Path]) -> list[Path]:
    """A folder above the problem's is needed whole only if it is a package that is imported."""
    whole = {path for path in named if not folder.is_relative_to(path) or path / "__init__.py" in named}
    return sorted((path for path in whole if whole.isdisjoint(path.parents)), key=lambda p: (p.is_dir(), p))


class _Selection:
    """What may be copied from outside the problem's `folder`. The store and the holdout never are."""

    def __init__(self, folder: Path, settings: Settings, store: Path) -> None:
        self._folder, self._home = folder, _real(Path.home())
        holdout = [Path(name).expanduser() for name in [settings.questions.holdout_file] if name]
        self._withheld = {path for path in map(_real, (store, *holdout)) if not folder.is_relative_to(path)}
        self.passed_over: list[Path] = []
        """What `entries` left out that an evaluator might miss."""

    def allows(self, path: Path) -> bool:
        """A link is judged by where it leads, too."""
        return all(map(self._is_open, {path, _real(path)}))

    def entries(self, path: Path) -> Iterator[Path]:
        """What is copied of a file or folder that is allowed."""
        if not self._folder.is_relative_to(path):
            yield path
        for name, _ in listing(path, {self._folder, *self._withheld}, self._wants) if path.is_dir() else ():
            if not self._folder.is_relative_to(path / name):
                yield path / name

    def _wants(self, entry: os.DirEntry[str]) -> bool:
        wanted = self.allows(Path(entry)) if entry.is_symlink() else not is_secret(entry.name)
        if not wanted and not entry.name.startswith("."):
            self.passed_over.append(Path(entry))
        return wanted

    def _is_open(self, path: Path) -> bool:
        """Whether it shares more with the problem than the home folder, and nothing on the way is private."""
        shared = Path(os.path.commonpath([path, self._folder]))
        if self._home.is_relative_to(shared) or any(map(path.is_relative_to, self._withheld)):
            return False
        way = (each for each in (path, *path.parents) if shared in each.parents)
        return all(is_copied(each, each.name) and not is_secret(each.name) for each in way)


def _choose(selection: _Selection, needed: list[Path], granted: list[Path]) -> tuple[list[Path], list[Path]]:
    """What to copy, and what is neither copied nor granted."""
    copied, refused = list[Path](), list[Path]()
    files, size = MAX_FILES, MAX_BYTES
    for path in (path for path in needed if not any(map(path.is_relative_to, granted))):
        if selection.allows(path) and (room := _room_after(selection.entries(path), files, size)):
            files, size = room
            copied.append(path)
        else:
            refused.append(path)
    parts = (
        path for path in selection.passed_over if not any(map(path.is_relative_to, (*granted, *refused)))
    )
    return copied, [*refused, *parts]


def is_secret(name: str) -> bool:
    """Whether a file or folder of this name is hidden, or likely to hold a key."""
    return not name.endswith(".py") and _SECRET_NAME.search(name) is not None


def _real(path: Path) -> Path:
    """`resolve` raises on a loop of links."""
    return Path(os.path.realpath(path))


def _room_after(paths: Iterable[Path], files: int, size: int) -> tuple[int, int] | None:
    """None if they do not fit, or cannot all be read."""
    with suppress(OSError):
        for path in paths:
            files, size = files - 1, size - path.stat().st_size
            if files < 0 or size < 0 or not os.access(path, os.R_OK) or not (path.is_file() or path.is_dir()):
                return None
        return files, size
    return None


def _height(folder: Path, paths: Iterable[Path]) -> int:
    return max((Path(os.path.relpath(path, folder)).parts.count("..") for path in paths), default=0)


def _listed(folder: Path, paths: list[Path]) -> str:
    return first_few([f"{os.path.relpath(path.parent, folder)}/{path.name}" for path in paths])
