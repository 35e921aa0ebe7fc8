"""Every use of a private or undocumented part of Prefect. tests/prefect_ui/test_internals.py checks each.

Prefect is imported inside the functions, as the server's process and the flows need different parts of it.
"""

import asyncio
import random
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING

import httpx
from pydantic import BaseModel

if TYPE_CHECKING:
    from prefect import Flow

QUICK_RETRIES = 3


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


def number_subflows_from(subflow: "Flow[..., None]", first: int) -> None:
    """Inside a flow. Prefect knows a subflow by the order of its call, and after Resume counts from 0 again.

    It would then reuse the earlier subflows' records for later generations.
    """
    from prefect import Task
    from prefect.context import FlowRunContext

    context = FlowRunContext.get()
    assert context
    context.task_run_dynamic_keys[Task(name=subflow.name, fn=subflow.fn).task_key] = first - 1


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
    """Prefect's server, except that on SQLite each transaction first waits for the lock to write.

    Prefect's own take it at their first write. If anyone has written since they first read, SQLite fails them
    at once, whatever the timeout. That is a 503, which the UI does not retry. Plain reads take no lock.
    """
    from prefect.server.api.server import create_app
    from prefect.server.database.configurations import SQLITE_BEGIN_MODE
    from sqlalchemy import Engine, event

    @event.listens_for(Engine, "before_cursor_execute", retval=True, named=True)
    def lock_at_once(statement: str, parameters: object, **_: object) -> tuple[str, object]:
        if statement != "BEGIN DEFERRED":
            return statement, parameters
        # A session opened inside this one inherits its mode, and would wait for the lock that it holds.
        SQLITE_BEGIN_MODE.set("DEFERRED TRANSACTION")  # the same to SQLite; Prefect resets it at the end
        return "BEGIN IMMEDIATE", parameters

    return create_app(ephemeral=temporary, final=True)


def revisions(*, sqlite: bool) -> list[str]:
    """The versions of the database's schema that this Prefect knows, its own first."""
    from alembic.script import ScriptDirectory
    from prefect.server.database.orm_models import AioSqliteORMConfiguration, AsyncPostgresORMConfiguration

    folder = (AioSqliteORMConfiguration if sqlite else AsyncPostgresORMConfiguration)().versions_dir
    return [each.revision for each in ScriptDirectory(folder, version_locations=[folder]).walk_revisions()]


def database_at(url: str) -> AbstractContextManager[None]:
    """Prefect reads the address from its settings only once. This points it at another."""
    from prefect.server.database.configurations import AioSqliteConfiguration, AsyncPostgresConfiguration
    from prefect.server.database.dependencies import temporary_database_config

    kind = AioSqliteConfiguration if url.startswith("sqlite") else AsyncPostgresConfiguration
    return temporary_database_config(kind(url))


def stored_revision() -> str | None:
    """The version of the database's schema. None if it has no tables of Prefect's."""
    from alembic.runtime.migration import MigrationContext
    from prefect.server.database import provide_database_interface

    async def read() -> str | None:
        async with (await provide_database_interface().engine()).connect() as connection:
            return await connection.run_sync(lambda it: MigrationContext.configure(it).get_current_revision())

    return asyncio.run(read())


def migrate() -> None:
    from prefect.server.database import provide_database_interface

    asyncio.run(provide_database_interface().create_db())
