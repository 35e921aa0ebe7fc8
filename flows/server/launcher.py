"""Starting a Prefect server of our own on loopback, and sharing that of `evoalloc ui` through a lease.

Prefect's launcher would share our terminal, and so our Ctrl-C, and would outlive a `kill -9`. This module
imports Prefect only where it must, so that a server can load while its parent is busy with other things.
"""

import fcntl
import os
import socket
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from evoalloc_core.base.errors import BadInput, EvoAllocError
from flows.server.process import REFUSED

START_SECONDS = 180
STOP_SECONDS = 10
_LEASE = "evoalloc-ui.lease"
_TUNING = {
    # Batches cut the server's processor time to about a third.
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "100",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_READ_BATCH_SIZE": "100",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_BATCH_SIZE": "200",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_READ_BATCH_SIZE": "100",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL": "1",
}
_TEMPORARY = {
    "PREFECT_UI_ENABLED": "0",
    # Nobody can watch it. Flow runs and task runs are still recorded, for the UI to show later.
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_ENABLED": "0",
    "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": "0",
    "PREFECT_SERVER_EVENTS_STREAM_OUT_ENABLED": "0",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "5",
    # Only the UI needs the types of blocks. The note that they are registered must not be written either.
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "0",
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "0",
}

Starter = Callable[[], str]
"""Gives a server's API address, once it answers."""


def loopback_url(port: int) -> str:
    return f"http://127.0.0.1:{port}/api"


@dataclass(frozen=True)
class Spare:
    start: Starter
    dismiss: Callable[[], None]
    """Tells it to end, and does not wait for that."""


@contextmanager
def spare_server() -> Iterator[Spare | None]:
    """A temporary server that loads in case it is needed, unless a glance shows that it will not be."""
    if "prefect" in sys.modules or seems_configured() or _glance_at(_LEASE):
        yield None
    else:
        with _launched(temporary=True) as server:
            yield server


def seems_configured() -> bool:
    """Whether the user names a server. Only Prefect's settings are certain, and take a second to load."""
    if "prefect.settings" in sys.modules:
        from prefect.settings import get_current_settings

        return bool(get_current_settings().api.url)
    profile = {}
    with suppress(tomllib.TOMLDecodeError, KeyError):
        saved = tomllib.loads(_glance_at("profiles.toml"))
        profile = saved["profiles"][os.environ.get("PREFECT_PROFILE") or saved["active"]]
    return bool(os.environ.get("PREFECT_API_URL") or "PREFECT_API_URL" in profile or _has_other_settings())


def _has_other_settings() -> bool:
    """Whether one of the rarer places that Prefect reads may name a server. A false alarm costs seconds."""
    marks = {".env": "PREFECT_API_URL", "prefect.toml": "url", "pyproject.toml": "tool.prefect"}
    here = any(mark in _text_of(Path(name)) for name, mark in marks.items())
    return here or "PREFECT_PROFILES_PATH" in os.environ


def _glance_at(name: str) -> str:
    """The text of a file in Prefect's folder, or nothing."""
    return _text_of(Path(os.environ.get("PREFECT_HOME", "~/.prefect"), name))


def _text_of(path: Path) -> str:
    try:
        return path.expanduser().read_text()
    except (OSError, RuntimeError, UnicodeError):
        return ""


@contextmanager
def own_server(*, temporary: bool, port: int = 0) -> Iterator[Starter]:
    """A server that loads its code at once, and opens its database only when it is started.

    A temporary one has no UI and no scheduler.
    """
    with _launched(temporary=temporary, port=port) as server:
        yield server.start


@contextmanager
def _launched(*, temporary: bool, port: int = 0) -> Iterator[Spare]:
    with _listening(port) as listener, tempfile.TemporaryFile() as log:
        url = loopback_url(listener.getsockname()[1])
        origin, lease = url.removesuffix("/api"), [] if temporary else [lease_file()]
        # By default any web page could drive a server on loopback.
        local = {"PREFECT_SERVER_CORS_ALLOWED_ORIGINS": origin, "PREFECT_SERVER_UI_API_URL": "/api"}
        mode = _TEMPORARY if temporary else {}
        script = Path(__file__).with_name("process.py")
        process = subprocess.Popen(
            [sys.executable, "-P", script, str(listener.fileno()), *lease],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env={**_TUNING, **local, **mode, **os.environ, "PREFECT_API_URL": url},
            pass_fds=[listener.fileno()],
            process_group=0,
        )
        listener.close()
        assert process.stdin

        def start() -> str:
            _start(url, process, log)
            if not temporary:
                lease_file().write_text(url)
            return url

        try:
            yield Spare(start, process.stdin.close)
        finally:
            process.stdin.close()
            with suppress(subprocess.TimeoutExpired):  # it ends by itself, after the last run that borrows it
                process.wait(STOP_SECONDS)


def _start(url: str, process: subprocess.Popen[bytes], log: IO[bytes]) -> None:
    from filelock import FileLock

    home = lease_file().parent
    with FileLock(home / "evoalloc-start.lock"):  # two servers must not create one database
        if _comes_up(url, process):
            return
    log.seek(0)
    said = log.read().decode(errors="replace").strip().rpartition("\n")[2]
    if process.returncode == REFUSED:
        raise EvoAllocError(said)
    raise EvoAllocError(
        f"Prefect's server did not start ({said or 'it timed out'}). "
        f"Its settings and files are in {home}; PREFECT_HOME names another folder."
    )


def _listening(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise BadInput(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. Give another --port."
        ) from None


def _comes_up(url: str, process: subprocess.Popen[bytes]) -> bool:
    assert process.stdin
    with suppress(BrokenPipeError):
        process.stdin.write(b"\n")
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        if is_up(url):
            return True
        time.sleep(0.1)
    return False


def is_up(url: str) -> bool:
    """Whether one of our own servers answers at this address."""
    import httpx

    try:
        return httpx.get(f"{url}/health", timeout=5, trust_env=False, verify=False).is_success
    except httpx.HTTPError:
        return False


def lease_file() -> Path:
    """Holds the server's API address. Borrowers share its lock; the server takes it alone before it ends."""
    from prefect.settings import get_current_settings

    home = get_current_settings().home
    home.mkdir(parents=True, exist_ok=True)
    return home / _LEASE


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
