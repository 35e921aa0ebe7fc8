"""Finding a Prefect server for the flows, or starting one on loopback."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import httpx
from filelock import FileLock
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

from evoalloc_core.errors import BadInput, EvoAllocError
from flows.lease import lease_file, leased

START_SECONDS = 180
STOP_SECONDS = 10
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
    "PREFECT__SERVER_EPHEMERAL": "1",
    "PREFECT_UI_ENABLED": "0",
    # Nobody can watch it. Flow runs and task runs are still recorded, for the UI to show later.
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_ENABLED": "0",
    "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": "0",
    "PREFECT_SERVER_EVENTS_STREAM_OUT_ENABLED": "0",
}


@contextmanager
def connected() -> Iterator[None]:
    """Flows inside report to the configured server, else to `evoalloc ui`, else to a temporary one."""
    earlier = sys.exception()
    try:
        if url := configured_url():
            _require(url)
            yield
        else:
            with _borrowed_or(own_server(temporary=True)) as url, using(url):
                yield
    except Exception as error:
        # Interrupted while it sets up a task, Prefect trips over its own clean-up.
        if _interrupted(error, earlier):
            raise KeyboardInterrupt from None
        raise


def _interrupted(error: BaseException | None, earlier: BaseException | None) -> bool:
    """`earlier` is what the caller was already handling."""
    if error is None or error is earlier:
        return False
    return isinstance(error, KeyboardInterrupt) or _interrupted(error.__context__, earlier)


def configured_url() -> str | None:
    return get_current_settings().api.url


def loopback_url(port: int) -> str:
    return f"http://127.0.0.1:{port}/api"


def ui_server(port: int) -> AbstractContextManager[str]:
    """A server with a UI. It may be that of an earlier `evoalloc ui`, which a run has kept up."""
    return _borrowed_or(own_server(temporary=False, port=port))


@contextmanager
def _borrowed_or(own: AbstractContextManager[str]) -> Iterator[str]:
    with leased() as url:
        if url and is_up(url):
            yield url
            return
    with own as url:
        yield url


@contextmanager
def using(url: str) -> Iterator[None]:
    with temporary_settings({PREFECT_API_URL: url}):
        try:
            yield
        finally:
            _flush()


@contextmanager
def own_server(*, temporary: bool, port: int = 0) -> Iterator[str]:
    """The API address of a server of our own. A temporary one has no UI and no scheduler.

    Prefect's own launcher would share our terminal, and so our Ctrl-C, and would outlive a `kill -9`.
    """
    home = get_current_settings().home
    home.mkdir(parents=True, exist_ok=True)
    with _listening(port) as listener, tempfile.TemporaryFile() as log:
        url = loopback_url(listener.getsockname()[1])
        origin, lease = url.removesuffix("/api"), [] if temporary else [lease_file()]
        # By default any web page could drive a server on loopback.
        local = {"PREFECT_SERVER_CORS_ALLOWED_ORIGINS": origin, "PREFECT_SERVER_UI_API_URL": "/api"}
        mode = _TEMPORARY if temporary else {}
        environment = {**_TUNING, **local, **mode, **os.environ, "PREFECT_API_URL": url}
        script = Path(__file__).with_name("server_process.py")
        starting = FileLock(home / "evoalloc-start.lock")  # two servers must not create one database
        starting.acquire()
        process = subprocess.Popen(
            [sys.executable, "-P", script, str(listener.fileno()), *lease],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env=environment,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
        listener.close()
        try:
            try:
                if not _comes_up(url, process):
                    log.seek(0)
                    said = log.read().decode(errors="replace").strip().rpartition("\n")[2]
                    raise EvoAllocError(
                        f"Prefect's server did not start ({said or 'it timed out'}). "
                        f"Its database is in {home}; PREFECT_HOME names another folder."
                    )
            finally:
                starting.release()
            if not temporary:
                lease_file().write_text(url)
            yield url
        finally:
            with suppress(subprocess.TimeoutExpired):  # it ends by itself, after the last run that borrows it
                process.communicate(timeout=STOP_SECONDS)


def _listening(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise BadInput(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. Give another --port."
        ) from None


def _comes_up(url: str, process: subprocess.Popen[bytes]) -> bool:
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        if is_up(url):
            return True
        time.sleep(0.1)
    return False


def is_up(url: str) -> bool:
    """Whether one of our own servers answers at this address."""
    try:
        return httpx.get(f"{url}/health", timeout=5, trust_env=False, verify=False).is_success
    except httpx.HTTPError:
        return False


def _require(url: str) -> None:
    from prefect.client.orchestration import get_client

    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise EvoAllocError(
                f"The Prefect server at {url} does not answer ({error}). Start it, or unset PREFECT_API_URL."
            )


def _flush() -> None:
    """Send the events and logs that still wait, while there is a server to take them."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    EventsWorker.drain_all(timeout=10)
    APILogWorker.drain_all(timeout=10)
