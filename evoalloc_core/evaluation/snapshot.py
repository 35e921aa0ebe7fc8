"""A run's own copy of its problem, so that later edits cannot mix incomparable scores."""

import filecmp
import logging
import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from evoalloc_core.base.errors import BadInput
from evoalloc_core.evaluation.sandbox.layout import with_dots
from evoalloc_core.evaluation.sandbox.workspace import copy_file, listing
from evoalloc_core.problems.redaction import without_keys

MAX_FILES = 50_000
MAX_BYTES = 2 * 1024**3
_FEW_FILES, _MANY_FILES = 200, 5000


def take(
    folder: Path,
    copy: Path,
    *,
    without: Collection[Path] = (),
    texts: Mapping[str, str] | None = None,
    ignored: Collection[str] = (),
) -> None:
    """Copy the folder, following links, less secrets, caches, virtual environments and `without`.

    `texts` are written in place of the files that they name, and the `ignored` names are left out.
    """
    try:
        entries, files = _within_limits(folder, {path.resolve() for path in without}, ignored), []
        if len(entries) > _MANY_FILES:
            logging.getLogger("evoalloc").warning(
                f"Copying the problem's {len(entries):,} files, for the run and then for each worker. "
                "To start sooner, keep data outside its folder, and grant it with sandbox.read."
            )
        copy.mkdir(parents=True, exist_ok=True)
        for name, entry in entries:
            if entry.is_dir():
                (copy / name).mkdir(exist_ok=True)
                continue
            files.append(target := f"{copy}/{name}")
            if (text := (texts or {}).get(name)) is None:
                copy_file(entry.path, target)
            else:
                Path(target).write_bytes(text.encode())
        make_durable(files)
    except OSError as error:
        raise BadInput(f"Cannot copy the problem: {error}. Fix that, or move the file away.") from None


def changed_since(copy: Path, folder: Path, *, ignoring: Collection[str] = ()) -> list[str]:
    """The snapshot's files that are now different or gone. Nothing, if the whole folder has moved."""
    if not folder.is_dir():
        return []
    names = [str(path.relative_to(copy)) for path in sorted(copy.rglob("*")) if path.is_file()]
    originals = {name: str(with_dots(name)) for name in names if name not in ignoring}
    return sorted(
        original for name, original in originals.items() if not _is_same(copy / name, folder / original)
    )


def _is_same(kept: Path, original: Path) -> bool:
    """But for an API key that was taken out."""
    with suppress(OSError):
        if filecmp.cmp(kept, original):
            return True
        return (clean := without_keys(original)) is not None and clean.encode() == kept.read_bytes()
    return False


def make_durable(files: Collection[str | Path]) -> None:
    """Make new files outlast a power cut. Each `fsync` waits for the disk, so many are flushed at once."""
    if len(files) > _FEW_FILES:
        os.sync()
        return
    for file in files:
        with Path(file).open("rb") as written:
            os.fsync(written.fileno())


def _within_limits(
    folder: Path, without: set[Path], ignored: Collection[str]
) -> list[tuple[str, os.DirEntry[str]]]:
    entries, size, left_out = [], 0, {str(folder / name) for name in ignored}
    for name, entry in listing(folder, without, lambda entry: entry.path not in left_out):
        entries.append((name, entry))
        size += entry.stat().st_size
        if len(entries) > MAX_FILES or size > MAX_BYTES:
            raise BadInput(
                f"{folder} is over the limit of {MAX_FILES:,} files or 2 GB, and each run copies it. "
                "Give the problem a folder of its own, and keep large data outside it."
            )
    return entries
