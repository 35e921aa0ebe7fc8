"""Keeping a report fresh for as long as its run goes on."""

import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from urllib.parse import quote

from evoalloc.report.page import Live, Report, read, save
from storage.lock import is_locked
from storage.manifest import MANIFEST
from storage.store import Store

POLL = 0.5
PAUSE = 5
"""The least seconds between two pages."""
SHARE = 0.15
"""The most of one processor that a watch takes from the run."""
BETWEEN_RUNS = 15
"""A comparison is taken to be over when no run of it has begun for so many seconds."""


def keep_fresh(store: Store, name: str, path: Path, began: Callable[[], None]) -> None:
    """Write the page again after commits. However this ends, it leaves an ordinary page and nothing else.

    `began` is called once there is a page, if there is anything to wait for.
    """
    runs, script = _Runs(store, name), path.with_name(f"{path.name}.live.js")
    shown: Report | None = None
    try:
        while runs.are_going():
            commits, used, is_first = runs.commits(), time.process_time(), shown is None
            _save_live(shown := read(store, name), path, script)
            if is_first:
                began()
            due = time.monotonic() + max(PAUSE, (time.process_time() - used) / SHARE)
            while runs.are_going() and (time.monotonic() < due or runs.commits() == commits):
                time.sleep(POLL)
        shown = read(store, name)
    finally:
        if shown:
            save(path, shown.html())
        with suppress(OSError):
            script.unlink()


def _save_live(report: Report, path: Path, script: Path) -> None:
    """The page first: a tab that learns of a new version must find it."""
    version = uuid.uuid4().hex
    address = quote(script.name, errors="surrogateescape")
    save(path, report.html(Live(address, version, f"{datetime.now():%H:%M:%S}")))
    save(script, f'latestVersion = "{version}";\n')


class _Runs:
    """One run, or those of a comparison, seen from their folders alone."""

    def __init__(self, store: Store, name: str) -> None:
        self._folder, self._is_run = store.run_folder(name), store.exists(name)

    def are_going(self) -> bool:
        if any(map(is_locked, self._folders())):
            return True
        return not self._is_run and time.time() - max(self.commits(), default=0) < BETWEEN_RUNS

    def commits(self) -> list[float]:
        """When each last committed."""
        times = []
        for folder in self._folders():
            with suppress(OSError):  # it is being created, or deleted
                times.append((folder / MANIFEST).stat().st_mtime)
        return times

    def _folders(self) -> list[Path]:
        return [self._folder] if self._is_run else sorted(self._folder.parent.glob(f"{self._folder.name}.*"))
