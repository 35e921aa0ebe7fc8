"""A disposable copy of the problem folder, put back as it was after each run."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator, Mapping
from fnmatch import fnmatch
from pathlib import Path

SECRETS = (".env", ".env.*", "*.env", ".envrc", ".git", ".netrc", ".npmrc", ".pypirc")
"""Names that enter no copy, and that the sandbox hides in the folders that it grants."""
_NOT_COPIED = (*SECRETS, "__pycache__", ".*_cache", ".DS_Store", "openevolve_output")
_MARKER_FILES = ("pyvenv.cfg", "conda-meta", "programs.sqlite", "evolution_db.sqlite")
"""A folder with one of these is a virtual environment, or the output of a ShinkaEvolve run."""
_LONGEST = 512
"""How many bytes a path may grow by while its tree is removed. The system refuses a very long one."""


class Workspace:
    """Owns the scratch folder. Only what a run changed is copied again."""

    def __init__(self, source: Path, scratch: Path, program: str, evaluator: str) -> None:
        self._scratch = scratch
        root = self._root = scratch / "problem"
        self.program = root / program
        self.evaluator = root / evaluator
        self._wanted: dict[Path, Path | None] = {scratch / "home": None, scratch / "tmp": None, root: None}
        for path in walk(source, {scratch}):
            self._wanted[root / path.relative_to(source)] = path if path.is_file() else None
        self._executable: set[Path] = set()
        self._intact: dict[Path, tuple[int, ...]] = {}
        # Made relative to the working directory, a path is the same on every run, and still leads somewhere.
        folders = [self.evaluator.parent, root, scratch]
        relative = [(str(folder), os.path.relpath(folder, self.evaluator.parent)) for folder in folders]
        plain = [(f"{self.evaluator.parent}/", ""), *relative]
        self._paths = [*plain, *((json.dumps(old)[1:-1], new) for old, new in plain if not old.isascii())]

    def prepare(self, files: Mapping[str, str]) -> None:
        """Restore whatever is missing, and write these files in place of the problem's own."""
        written = {self._root / name: text for name, text in files.items()}
        for path in written:
            if (original := self._wanted.pop(path, None)) and os.access(original, os.X_OK):
                self._executable.add(path)
        missing = [path for path in self._wanted if path not in self._intact]
        for path in missing:
            if (source := self._wanted[path]) is None:
                path.mkdir()
            else:
                shutil.copy2(source, path)
                path.chmod(path.stat().st_mode | stat.S_IRUSR | stat.S_IWUSR)
            self._intact[path] = _fingerprint(path)
        for path, text in written.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode(errors="replace"))
            if path in self._executable:
                path.chmod(0o755)
        if missing:
            self._await_tick()

    def sweep(self) -> None:
        """Remove all that is not provably as `prepare` left it."""
        before, self._intact = self._intact, {}
        with contextlib.suppress(FileNotFoundError):
            self._scratch.chmod(0o700)
        self._scratch.mkdir(mode=0o700, exist_ok=True)
        folders = [self._scratch]
        for folder in folders:
            for path in folder.iterdir():
                if before.get(path) != _fingerprint(path):
                    remove(path)
                    continue
                self._intact[path] = before[path]
                if self._wanted[path] is None:
                    folders.append(path)

    def without_paths(self, text: str) -> str:
        """The text, plain or JSON, with no mention of where the scratch folder happens to be."""
        for old, new in self._paths:
            text = text.replace(old, new)
        return text

    def _await_tick(self) -> None:
        """File times are coarse. Once their clock has moved on, any change to a copy alters its ctime."""
        copied = self.program.stat().st_ctime_ns
        for _ in range(2000):
            self.program.touch()
            if self.program.stat().st_ctime_ns > copied:
                return
            time.sleep(0.001)


def walk(folder: Path, without: set[Path]) -> Iterator[Path]:
    """The files and folders to copy, less those that resolve to one of `without`. Links are followed."""
    without = without | {folder.resolve()}  # or a link to a folder above would be followed without end
    for path in sorted(folder.iterdir()):
        if (path.is_file() or path.is_dir()) and path.resolve() not in without and not _is_left_out(path):
            yield path
            if path.is_dir():
                yield from walk(path, without)


def _is_left_out(path: Path) -> bool:
    """Secrets, caches, virtual environments and the output of runs, ours or a peer's, enter no copy."""
    if any(
        fnmatch(name, pattern)
        for name in {path.name, Path(os.path.realpath(path)).name}
        for pattern in _NOT_COPIED
    ):
        return True
    if not path.is_dir():
        return False
    is_store = (path / "format.json").exists() and (path / "runs").is_dir()
    return is_store or any((path / sign).exists() for sign in _MARKER_FILES)


def remove(path: Path) -> None:
    """Delete a file or tree, whatever its permissions and depth, following no link."""
    top, pending = path, [path]
    with contextlib.suppress(FileNotFoundError):
        while pending:
            path = pending[-1]
            if not stat.S_ISDIR(path.lstat().st_mode):
                pending.pop().unlink()
                continue
            path.chmod(0o700)
            if len(bytes(path)) > len(bytes(top)) + _LONGEST:
                pending[-1] = path.replace(tempfile.mkdtemp(dir=top))
            elif inside := list(path.iterdir()):
                pending += inside
            else:
                pending.pop().rmdir()


def _fingerprint(path: Path) -> tuple[int, ...]:
    info = path.lstat()
    if stat.S_ISDIR(info.st_mode):
        return (info.st_mode,)
    return (info.st_mode, info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns)
