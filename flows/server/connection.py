"""Finding the Prefect server that the flows report to."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial

from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

from evoalloc_core.base.errors import EvoAllocError
from flows.server.internals import flush
from flows.server.launcher import Starter, is_up, leased, own_server


@contextmanager
def connected() -> Iterator[None]:
    """Flows inside report to the configured server, else to `evoalloc ui`, else to a temporary one."""
    with connecting() as connection, connection:
        yield


@contextmanager
def connecting() -> Iterator[AbstractContextManager[None]]:
    """`connected` in two steps. Between them a temporary server loads, and can be given up at no cost."""
    if url := configured_url():
        yield _reporting(partial(_required, url))
    else:
        with server(temporary=True) as start:
            yield _reporting(start)


@contextmanager
def _reporting(start: Starter) -> Iterator[None]:
    earlier = sys.exception()
    try:
        with using(start()):
            yield
    except Exception as error:
        # Interrupted while it sets up a task, Prefect raises another error in its clean-up.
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


@contextmanager
def server(*, temporary: bool, port: int = 0) -> Iterator[Starter]:
    """The server of `evoalloc ui` if it is up, as a run may keep it after that command. Else a new one."""
    with leased() as url:
        if url and is_up(url):
            yield lambda: url
            return
    with own_server(temporary=temporary, port=port) as start:
        yield start


@contextmanager
def using(url: str) -> Iterator[None]:
    with temporary_settings({PREFECT_API_URL: url}):
        try:
            yield
        finally:
            flush()


def _required(url: str) -> str:
    from prefect.client.orchestration import get_client

    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise EvoAllocError(
                f"The Prefect server at {url} does not answer ({error}). Start it, or unset PREFECT_API_URL."
            )
    return url
