"""Sharing the server of `evoalloc ui`. It stays up while any run holds a lease: a shared file lock."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from prefect.settings import get_current_settings


def lease_file() -> Path:
    """Holds the server's API address. Borrowers share its lock; the server takes it alone before it ends."""
    home = get_current_settings().home
    home.mkdir(parents=True, exist_ok=True)
    return home / "evoalloc-ui.lease"


@contextmanager
def leased() -> Iterator[str]:
    """The address that was last announced, or nothing."""
    with lease_file().open("a+") as file:
        url = ""
        with suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            file.seek(0)
            url = file.read()
        yield url
