"""Where a problem's copy lies in the scratch folder, and making it look there as it did at home."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

SECRETS = (".env", ".env.*", "*.env", ".envrc", ".git", ".netrc", ".npmrc", ".pypirc")
"""Names that enter no copy, and that the sandbox hides in the folders that it grants."""
PARENT = ".evoalloc-parent"
"""Stands for `..` in a run's copy, which so keeps inside itself the files that lay outside the problem."""


def with_dots(stored: str | Path) -> Path:
    """A path in a run's copy, as it is written from the problem's folder."""
    return Path(*(".." if part == PARENT else part for part in Path(stored).parts))


def without_dots(name: str | Path) -> Path:
    """Where a run's copy keeps a path that is written from the problem's folder."""
    return Path(*(PARENT if part == ".." else part for part in Path(name).parts))


class Layout(NamedTuple):
    """Paths start at the problem's folder, but for `original` and the values of `links`."""

    original: str = ""
    """The user's own folder, which need not exist on this machine."""
    height: int = 0
    """How many of the last parts of `original` the copy's path has too."""
    links: Mapping[str, str] = {}
    """What is not copied, and the path that a link in its place leads to."""
    import_roots: Mapping[str, str] = {}
    """For a top-level module, the folder that holds it."""
    module: str | None = None
    """The evaluator's dotted name, if it has relative imports."""
    digests: Mapping[str, str] = {}
    """Of each Python file of the seed, by which an installed copy of it is known."""
    package_files: Sequence[str] = ()
    """What the seed's files need of their packages."""

    @property
    def place(self) -> Path:
        """The copy's path in the scratch folder."""
        parts = Path(self.original).parts[1:]
        return Path("problem", *parts[max(0, len(parts) - self.height) :])

    def link(self, root: Path) -> None:
        """Make the links around the copy at `root`. The sandbox still guards what they lead to."""
        for name, target in self.links.items():
            with contextlib.suppress(OSError):  # the evaluator reports what it then misses
                _link(Path(os.path.normpath(root / name)), Path(os.path.normpath(root / target)), root)


def _link(place: Path, target: Path, root: Path) -> None:
    """A folder that has copies in it gets a link for each of its other entries."""
    if os.path.realpath(place.parent) != str(place.parent):  # it is behind a link already
        return
    if not os.path.lexists(place):
        place.parent.mkdir(parents=True, exist_ok=True)
        place.symlink_to(target)
    elif place != root and not place.is_symlink() and place.is_dir():
        for entry in target.iterdir():
            if not any(fnmatch(entry.name, pattern) for pattern in SECRETS):
                with contextlib.suppress(OSError):
                    _link(place / entry.name, entry, root)
