"""Asking git what it ignores in a problem's folder."""

import os
import subprocess
from functools import cache
from pathlib import Path, PurePosixPath

# A repository's own config could name a program for `core.fsmonitor`, which this command would run.
_LIST = ("git", "-c", "core.fsmonitor=", "ls-files", "-z", "--others", "--ignored", "--exclude-standard")
_SECONDS = 60


class GitIgnored:
    """The ignored paths of a folder, written from that folder. A submodule or a clone in it has its own."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._inside = folder, cache(self._ask)

    def __contains__(self, name: str) -> bool:
        parts = PurePosixPath(name).parts
        return any(
            "/".join(parts[start:stop]) in ignored
            for start in range(len(parts))
            if (ignored := self._inside(parts[:start]))
            for stop in range(start + 1, len(parts) + 1)
        )

    def _ask(self, parts: tuple[str, ...]) -> frozenset[str]:
        """Nothing without git or a repository, or if the problem itself is ignored."""
        folder = self._folder.joinpath(*parts)
        if parts and not os.path.lexists(folder / ".git"):
            return frozenset()
        try:
            listed = subprocess.run(
                [*_LIST, "--directory"], cwd=folder, capture_output=True, check=True, timeout=_SECONDS
            ).stdout
        except (OSError, subprocess.SubprocessError):
            return frozenset()
        paths = {PurePosixPath(os.fsdecode(name)) for name in listed.split(b"\0") if name}
        if PurePosixPath() in paths:
            return frozenset()
        # Git also lists a folder that no rule names, if it holds nothing but ignored files.
        return frozenset(map(str, paths - {parent for path in paths for parent in path.parents}))
