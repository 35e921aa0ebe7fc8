"""Finding the Prefect server that the flows report to."""

import re
import threading
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, contextmanager
from typing import Any

import httpx
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

from evoalloc_core.base.errors import EvoAllocError
from evoalloc_core.base.interrupts import unmasking_interrupts
from evoalloc_core.base.proxies import exempt_loopback
from evoalloc_core.base.threads import spawn
from flows.server.internals import flush
from flows.server.launcher import Spare, Starter, is_up, leased, own_server

_NOT_THE_API = (
    "Check PREFECT_API_URL, which ends in /api for a server that you host. "
    "If a gateway in front of it wants a login, give its headers in PREFECT_CLIENT_CUSTOM_HEADERS."
)


@contextmanager
def connected(spare: Spare | None = None, *, unless: Future[None] | None = None) -> Iterator[None]:
    """Flows inside report to the configured server, else to `evoalloc ui`, else to a temporary one.

    The temporary one is `spare`, if that is given. If `unless` fails while it starts, that error is raised.
    """
    with ExitStack() as stack:
        url = configured_url() or stack.enter_context(_borrowed())
        if spare:
            stack.callback(spare.dismiss)
        if not url:
            url = _started(spare.start if spare else stack.enter_context(own_server(temporary=True)), unless)
        elif spare:
            spare.dismiss()
        with unmasking_interrupts(), using(url):
            yield


def _started(start: Starter, unless: Future[None] | None) -> str:
    starting = spawn(start, threading.Event())
    if unless:
        wait(list[Future[Any]]([starting, unless]), return_when=FIRST_COMPLETED)
        if not starting.done():
            unless.result()
    return starting.result()


def configured_url() -> str | None:
    return get_current_settings().api.url


def without_login(url: str) -> str:
    """The address as it may be shown."""
    return re.sub("//.*@", "//", url)


@contextmanager
def server(*, temporary: bool, port: int = 0) -> Iterator[Starter]:
    """The server of `evoalloc ui` if it is up, as a run may keep it after that command. Else a new one."""
    with _borrowed() as url:
        if url:
            yield lambda: url
            return
    with own_server(temporary=temporary, port=port) as start:
        yield start


@contextmanager
def _borrowed() -> Iterator[str | None]:
    """The address of the server of `evoalloc ui`, if that is up. It then stays up until we leave."""
    with leased() as url:
        if url and is_up(url):
            yield url
            return
    yield None


@contextmanager
def using(url: str) -> Iterator[None]:
    """Flows inside report to this server. Raises `EvoAllocError` if it cannot be used."""
    exempt_loopback()  # a Python caller may have set a proxy since importing us
    with temporary_settings({PREFECT_API_URL: url}):
        _require(url)
        try:
            yield
        finally:
            flush()


def _require(url: str) -> None:
    from prefect.client.orchestration import get_client

    named = f"The Prefect server at {without_login(url)}"
    try:
        client = get_client(sync_client=True)
    except (ImportError, ValueError, httpx.InvalidURL) as error:
        raise EvoAllocError(
            f"{named} cannot be reached with these settings ({error}). "
            "Check PREFECT_API_URL, and any http_proxy, https_proxy or all_proxy."
        ) from None
    with client:
        try:
            if failure := client.api_healthcheck():
                raise failure
            client.read_flows(limit=1)  # the check of health needs no login
        except httpx.HTTPStatusError as error:
            raise EvoAllocError(f"{named} {_refusal(url, error.response.status_code)}") from None
        except httpx.HTTPError as error:
            raise EvoAllocError(
                f"{named} does not answer ({error}). Start it, or unset PREFECT_API_URL."
            ) from None
        except ValueError:
            raise EvoAllocError(f"{named} answers with a web page. {_NOT_THE_API}") from None


def _refusal(url: str, status: int) -> str:
    if status >= httpx.codes.INTERNAL_SERVER_ERROR:
        return f"does not answer (status {status}). Start it, or unset PREFECT_API_URL."
    if status not in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
        return f"answers with status {status}. {_NOT_THE_API}"
    api = get_current_settings().api
    if "/accounts/" in url:  # a workspace of Prefect Cloud
        if api.auth_string:
            return (
                "takes a key, but PREFECT_API_AUTH_STRING is sent instead. Unset it, and set PREFECT_API_KEY."
            )
        cause = "refuses the key" if api.key else "wants a key"
        return f"{cause}. Set PREFECT_API_KEY to one for this workspace, or run `prefect cloud login`."
    cause = "refuses the login" if api.auth_string else "wants a login"
    return f"{cause}. Set PREFECT_API_AUTH_STRING to its USER:PASSWORD."
