"""A disposable copy of the problem folder, put back as it was after each run."""

from __future__ import annotations

import contextlib
import fnmatch
import json
import mmap
import os
import re
import shutil
import stat
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from .layout import PARENT, SECRETS, Layout, with_dots
from .removal import remove

_CLUTTER = ("__pycache__", ".*_cache", ".DS_Store", "openevolve_output")
_NOT_COPIED = re.compile("|".join(map(fnmatch.translate, (*SECRETS, *_CLUTTER))))
_MARKER_FILES = ("pyvenv.cfg", "conda-meta", "programs.sqlite", "evolution_db.sqlite")
"""A folder with one of these is a virtual environment, or the output of a ShinkaEvolve run."""


class Workspace:
    """Owns the scratch folder. Only what a run changed is copied again."""

    def __init__(
        self, source: Path, scratch: Path, program: str, evaluator: str, layout: Layout | None = None
    ) -> None:
        self._scratch, self.layout = scratch, layout or Layout()
        root = self.root = scratch / self.layout.place
        above = [folder for folder in root.parents if scratch in folder.parents]
        self.program = root / program
        self.evaluator = root / evaluator
        # Paths are held as text, which is several times faster in a folder of many files.
        folders = [scratch / "home", scratch / "tmp", *reversed(above), root]
        self._wanted: dict[str, str | None] = dict.fromkeys(map(str, folders))
        for name, entry in listing(source, {scratch}):
            path = str(self._at(with_dots(name))) if PARENT in name else f"{root}/{name}"
            self._wanted[path] = None if entry.is_dir() else entry.path
        self._links: set[str] = set()
        self._has_build_cache = False
        self._executable: set[Path] = set()
        self._intact: dict[str, tuple[int, ...]] = {}
        self._times_tell = _records_mapped_writes(scratch)
        # Made relative to the working directory, a path is the same on every run, and still leads somewhere.
        here = self.evaluator.parent
        outward = [here, *(folder for folder in here.parents if folder.is_relative_to(scratch))]
        plain = {f"{here}/": ""} | {str(folder): os.path.relpath(folder, here) for folder in outward}
        self._paths = {form: new for old, new in plain.items() for form in (old, json.dumps(old)[1:-1])}
        whole = (re.escape(old) + ("" if old.endswith("/") else r"(?![\w-]|\.\w)") for old in self._paths)
        self._mention = re.compile("|".join(whole))

    def adopt(self, build_cache: str) -> None:
        """Once this folder exists, what it holds is restored too, over the problem's own files."""
        if self._has_build_cache or not Path(build_cache).is_dir():
            return
        self._has_build_cache = True
        folders = [(build_cache, str(self._scratch))]
        for folder, copy in folders:
            for entry in _entries(folder):
                path, is_folder = f"{copy}/{entry.name}", entry.is_dir(follow_symlinks=False)
                if path in self._wanted and is_folder != (self._wanted[path] is None):
                    continue
                self._wanted[path] = None if is_folder else entry.path
                if is_folder:
                    folders.append((entry.path, path))
                elif self._intact.pop(path, None):
                    Path(path).unlink()
                if entry.is_symlink():
                    self._links.add(path)

    def prepare(self, files: Mapping[str, str]) -> None:
        """Restore whatever is missing, and write these files in place of the problem's own."""
        written = {self._at(name): text for name, text in files.items()}
        for path in written:
            if (original := self._wanted.pop(str(path), None)) and os.access(original, os.X_OK):
                self._executable.add(path)
        missing = [name for name in self._wanted if name not in self._intact]
        for name in missing:
            if (source := self._wanted[name]) is None:
                Path(name).mkdir()
            elif name in self._links:
                Path(name).symlink_to(Path(source).readlink())
            else:
                copy_file(source, name, stat.S_IRUSR | stat.S_IWUSR)
            self._intact[name] = _fingerprint(name)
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
        folders = [str(self._scratch)]
        for folder in folders:
            for path in (entry.path for entry in _entries(folder)):
                if before.get(path) != _fingerprint(path) or not (self._times_tell or self._is_same(path)):
                    remove(Path(path))
                    continue
                self._intact[path] = before[path]
                if self._wanted[path] is None:
                    folders.append(path)

    def modules(self, names: Iterable[str]) -> list[Path]:
        """After a sweep: the problem's unchanged files that may be the modules of these dotted names."""
        stems = [name.replace(".", "/") for name in names]
        endings = tuple(f"/{stem}{end}" for stem in stems for end in (".py", "/__init__.py"))
        return [Path(path) for path in self._intact if path.endswith(endings)] if endings else []

    def without_paths(self, text: str) -> str:
        """The text, plain or JSON, with no mention of where the scratch folder happens to be."""
        return self._mention.sub(lambda found: self._paths[found[0]], text)

    def _is_same(self, path: str) -> bool:
        """Whether a copy has the bytes of its source. `filecmp` would remember an earlier answer."""
        if (source := self._wanted[path]) is None or path in self._links:
            return True
        with contextlib.suppress(OSError), open(source, "rb") as original, open(path, "rb") as copy:  # noqa: PTH123
            while (block := original.read(2**18)) == copy.read(2**18):
                if not block:
                    return True
        return False

    def _at(self, name: str | Path) -> Path:
        """Where a path from the problem's folder leads, which may be beside the copy or above it."""
        path = Path(os.path.normpath(self.root / name))
        if not path.is_relative_to(self._scratch / "problem"):
            raise ValueError(f"{name} is outside the copy of the problem")
        return path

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
    return (folder / name for name, _ in listing(folder, without))


def listing(
    folder: Path, without: set[Path], wanted: Callable[[os.DirEntry[str]], bool] = lambda _: True
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """As `walk`, each with its path inside the folder. A folder that is not `wanted` is not entered."""
    return _listing(str(folder), os.path.realpath(folder), "", {*map(str, without)}, wanted)


def _listing(
    folder: str, real: str, prefix: str, without: set[str], wanted: Callable[[os.DirEntry[str]], bool]
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    without = without | {real}  # or a link to a folder above would be followed without end
    for entry in sorted(_entries(folder), key=lambda entry: entry.name):
        target = os.path.realpath(entry) if entry.is_symlink() else f"{real.rstrip('/')}/{entry.name}"
        if target not in without and is_copied(entry, target.rpartition("/")[2]) and wanted(entry):
            yield prefix + entry.name, entry
            if entry.is_dir():
                yield from _listing(entry.path, target, f"{prefix}{entry.name}/", without, wanted)


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return list(entries)


def is_copied(entry: os.DirEntry[str] | Path, real_name: str) -> bool:
    """Secrets, caches, virtual environments and the output of runs, ours or a peer's, enter no copy."""
    if _NOT_COPIED.match(entry.name) or _NOT_COPIED.match(real_name):
        return False
    kind = Path(entry) if entry.is_symlink() else entry  # an entry raises on a loop of links
    if not kind.is_dir():
        return kind.is_file()
    path = Path(entry)
    is_store = (path / "format.json").exists() and (path / "runs").is_dir()
    return not is_store and not any((path / sign).exists() for sign in _MARKER_FILES)


def copy_file(source: str, target: str, further_mode: int = 0) -> None:
    """With its mode and times. For a small file, `shutil.copy2` makes twice the system calls."""
    with open(source, "rb", 0) as original, open(target, "wb") as copy:  # noqa: PTH123
        info = os.fstat(original.fileno())
        shutil.copyfileobj(original, copy, min(info.st_size + 1, 2**20))
        copy.flush()
        os.fchmod(copy.fileno(), stat.S_IMODE(info.st_mode) | further_mode)
        os.utime(copy.fileno(), ns=(info.st_atime_ns, info.st_mtime_ns))


def _records_mapped_writes(folder: Path) -> bool:
    """Whether a write through a memory map changes a file's times here. On tmpfs it need not."""
    with contextlib.suppress(OSError), tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        file.write(b"\0")
        os.utime(file.fileno(), (0, 0))
        with mmap.mmap(file.fileno(), 1) as mapped:
            mapped[0] += 1
        return os.fstat(file.fileno()).st_mtime != 0
    return False


def version(path: Path) -> tuple[int, ...] | None:
    """What changes when a file is written to, replaced or removed, but not with its mode."""
    with contextlib.suppress(OSError):
        info = path.lstat()
        return info.st_ino, info.st_size, info.st_mtime_ns
    return None


def _fingerprint(path: str) -> tuple[int, ...]:
    info = os.lstat(path)
    if stat.S_ISDIR(info.st_mode):
        return (info.st_mode,)
    return (info.st_mode, info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns)
