"""Every use of a private or undocumented part of Prefect. tests/prefect_ui/test_internals.py checks each.

Prefect is imported inside the functions, as the server's process and the flows need different parts of it.
"""

import random
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import httpx
from pydantic import BaseModel

QUICK_RETRIES = 3
CREATIONS = ("/api/flows/", "/api/flow_runs/", "/api/task_runs/")


@contextmanager
def shared_clients() -> Iterator[None]:
    """Inside a flow. Prefect would make a client for each subflow, and load every certificate for it."""
    from prefect.client.orchestration import get_client
    from prefect.context import AsyncClientContext
    from prefect.utilities.asyncutils import run_coro_as_sync

    shared = AsyncClientContext()
    shared.client._client.event_hooks["response"].append(_retry_soon_async)
    get_client(sync_client=True)._client.event_hooks["response"].append(retry_soon)
    run_coro_as_sync(shared.client.__aenter__())
    try:
        with shared:
            yield
    finally:
        run_coro_as_sync(shared.client.__aexit__(None, None, None))


def retry_soon(response: httpx.Response) -> None:
    """A stock server on SQLite answers 503 when two writes collide. Prefect would pause for 2, 4 and 8 s."""
    if response.status_code == httpx.codes.SERVICE_UNAVAILABLE:
        extensions = response.request.extensions
        tries = extensions["evoalloc_tries"] = extensions.get("evoalloc_tries", 0) + 1
        if tries <= QUICK_RETRIES:
            response.headers.setdefault("Retry-After", f"{random.uniform(0.02, 0.08) * 3**tries:.3f}")


async def _retry_soon_async(response: httpx.Response) -> None:
    retry_soon(response)


def flush() -> None:
    """Send the events and logs that still wait, while there is a server to take them."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    EventsWorker.drain_all(timeout=10)
    APILogWorker.drain_all(timeout=10)


def update_only(deployment: BaseModel, fields: set[str]) -> None:
    """Keep the other fields of a deployment that exists: Prefect sends those that pydantic counts as set."""
    deployment.model_fields_set.intersection_update(fields)


def server_app(*, temporary: bool) -> Callable[..., Awaitable[None]]:
    """Prefect's server, except that requests which create flow runs or task runs wait for SQLite's lock.

    A transaction that reads and then writes, as these do, would fail if another one wrote in between.
    """
    from prefect.server.api.server import create_app
    from sqlalchemy import Engine, event

    app: Callable[..., Awaitable[None]] = create_app(ephemeral=temporary, final=True)
    creating = ContextVar("creating", default=False)

    @event.listens_for(Engine, "before_cursor_execute", retval=True, named=True)
    def lock_at_once(statement: str, parameters: object, **_: object) -> tuple[str, object]:
        at_once = statement == "BEGIN DEFERRED" and creating.get()
        return "BEGIN IMMEDIATE" if at_once else statement, parameters

    async def marking(scope: dict[str, Any], receive: object, send: object) -> None:
        creating.set(scope.get("path") in CREATIONS)
        await app(scope, receive, send)

    return marking
