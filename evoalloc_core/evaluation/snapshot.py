"""A run's own copy of its problem, so that later edits cannot mix incomparable scores."""

import filecmp
import os
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from evoalloc_core.base.errors import BadInput
from evoalloc_core.evaluation.sandbox.workspace import walk

MAX_FILES = 50_000
MAX_BYTES = 2 * 1024**3


def take(
    folder: Path, copy: Path, *, without: Collection[Path] = (), texts: Mapping[str, str] | None = None
) -> None:
    """Copy the folder, following links, less secrets, caches, virtual environments and `without`.

    `texts` are written in place of the files that they name.
    """
    try:
        for path in _within_limits(folder, {path.resolve() for path in without}):
            target = copy / path.relative_to(folder)
            target.parent.mkdir(parents=True, exist_ok=True)
            if path.is_dir():
                target.mkdir(exist_ok=True)
                continue
            if (text := (texts or {}).get(path.relative_to(folder).as_posix())) is None:
                shutil.copy2(path, target)
            else:
                target.write_bytes(text.encode())
            with target.open("rb") as written:
                os.fsync(written.fileno())
    except OSError as error:
        raise BadInput(f"Cannot copy the problem: {error}. Fix that, or move the file away.") from None


def changed_since(copy: Path, folder: Path, *, ignoring: Collection[str] = ()) -> list[str]:
    """The snapshot's files that are now different or gone. Nothing, if the whole folder has moved."""
    if not folder.is_dir():
        return []
    names = [str(path.relative_to(copy)) for path in sorted(copy.rglob("*")) if path.is_file()]
    _, different, gone = filecmp.cmpfiles(copy, folder, [name for name in names if name not in ignoring])
    return sorted([*different, *gone])


def _within_limits(folder: Path, without: set[Path]) -> list[Path]:
    paths, size = [], 0
    for path in walk(folder, without):
        paths.append(path)
        size += path.stat().st_size
        if len(paths) > MAX_FILES or size > MAX_BYTES:
            raise BadInput(
                f"{folder} is over the limit of {MAX_FILES:,} files or 2 GB, and each run copies it. "
                "Give the problem a folder of its own, and keep large data outside it."
            )
    return paths
