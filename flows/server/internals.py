"""Every use of a private or undocumented part of Prefect. tests/prefect_ui/test_internals.py checks each.

Prefect is imported inside the functions, as the server's process and the flows need different parts of it.
"""

import asyncio
import copy
import functools
import random
import sqlite3
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from typing import TYPE_CHECKING, Any
from uuid import UUID, uuid4

import httpx
from pydantic import BaseModel

from flows.server.growth import keep_flat

if TYPE_CHECKING:
    from prefect import Flow, State

QUICK_RETRIES = 3


def hasten_retries() -> None:
    """Inside a flow: its client, which its subflows share, soon repeats a request that met a busy server."""
    from prefect.client.orchestration import get_client

    get_client(sync_client=True)._client.event_hooks["response"].append(retry_soon)


def as_subflow(flow: "Flow[[str, int], None]", running: set[UUID]) -> Callable[[str, int], None]:
    """Inside a flow: `flow` as a subflow that takes three requests to the server, where a call takes eight.

    Its flow run is created running and named, and is not read back. Each call gets a new one: Prefect would
    look for an earlier one by the order of the calls, and after Resume reuse it for a later generation.
    `running` holds the ids of those that have not ended.
    """
    from prefect import Task
    from prefect.client.orchestration import SyncPrefectClient, get_client
    from prefect.client.schemas.actions import FlowRunCreate
    from prefect.client.schemas.objects import FlowRun
    from prefect.context import TagsContext
    from prefect.flow_engine import FlowRunEngine
    from prefect.runtime import flow_run as own
    from prefect.states import Running, to_state_create

    client, parent_id = get_client(sync_client=True), UUID(own.id)
    _start_tasks_running(flow)
    flow_id, node = client.create_flow(flow), Task(flow.fn, name=flow.name, version=flow.version)

    class SubflowEngine(FlowRunEngine[[str, int], None]):
        def create_flow_run(self, client: SyncPrefectClient) -> FlowRun:
            assert self.parameters
            key, name = uuid4().hex, str(flow.flow_run_name).format(**self.parameters)
            self._flow_run_name_set = True
            wanted = FlowRunCreate(
                flow_id=flow_id,
                flow_version=flow.version,
                name=name,
                parameters=self.parameters,
                tags=list(TagsContext.get().current_tags),
                # A subflow is joined to its parent by a task run, which is its node in the parent's graph.
                parent_task_run_id=client.create_task_run(node, parent_id, key, name=name).id,
                idempotency_key=key,
                state=to_state_create(Running()),
            )
            body = wanted.model_dump(mode="json", exclude_unset=True)
            return FlowRun.model_validate(client.request("POST", "/flow_runs/", json=body).json())

        def begin_run(self) -> "State[None]":
            return self.state

        def setup_run_context(self, client: SyncPrefectClient | None = None) -> Any:
            informed: Any = copy.copy(self.client)
            informed.read_flow_run = lambda _: self.flow_run
            return super().setup_run_context(informed)

    def call(run_id: str, number: int) -> None:
        engine = SubflowEngine(flow=flow, parameters={"run_id": run_id, "number": number})
        with engine.start(), ExitStack() as ending:
            assert engine.flow_run
            running.add(engine.flow_run.id)
            ending.callback(running.discard, engine.flow_run.id)
            while engine.is_running():
                with engine.run_context():
                    engine.call_flow_fn()
        engine.result()

    return call


@functools.cache
def _start_tasks_running(flow: "Flow[[str, int], None]") -> None:
    """This flow's tasks wait for nothing, so a third of their events would tell of an instant of Pending."""
    from prefect import task_engine
    from prefect.context import FlowRunContext

    emit = vars(task_engine)["emit_task_run_state_change_event"]

    def emit_unless_new(**change: Any) -> Any:
        context = FlowRunContext.get()
        return None if context and context.flow is flow and not change["initial_state"] else emit(**change)

    vars(task_engine)["emit_task_run_state_change_event"] = emit_unless_new


def retry_soon(response: httpx.Response) -> None:
    """A stock server on SQLite answers 503 when two writes collide. Prefect would pause for 2, 4 and 8 s."""
    if response.status_code == httpx.codes.SERVICE_UNAVAILABLE:
        extensions = response.request.extensions
        tries = extensions["evoalloc_tries"] = extensions.get("evoalloc_tries", 0) + 1
        if tries <= QUICK_RETRIES:
            response.headers.setdefault("Retry-After", f"{random.uniform(0.02, 0.08) * 3**tries:.3f}")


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
    from prefect.server.api import server
    from prefect.server.database.configurations import SQLITE_BEGIN_MODE
    from sqlalchemy import Engine, event

    @event.listens_for(Engine, "before_cursor_execute", retval=True, named=True)
    def lock_at_once(statement: str, parameters: object, **_: object) -> tuple[str, object]:
        if statement != "BEGIN DEFERRED":
            return statement, parameters
        # A session opened inside this one inherits its mode, and would wait for the lock that it holds.
        SQLITE_BEGIN_MODE.set("DEFERRED TRANSACTION")  # the same to SQLite; Prefect resets it at the end
        return "BEGIN IMMEDIATE", parameters

    keep_flat()
    if temporary:  # which has no schedules and deletes nothing, but would poll for such work all the time
        vars(server)["background_worker"] = lambda *_, **__: nullcontext()
        _query_in_place()
    return server.create_app(ephemeral=temporary, final=True)


def _query_in_place() -> None:
    """aiosqlite goes to a thread four times for a statement. Leave it only what may wait for a lock.

    A slow query would hold up all requests, so this is not for a server with a UI.
    """
    from aiosqlite import Connection

    if (on_thread := vars(Connection).get("_execute")) is None:  # then the server is only slower
        return

    async def execute(connection: Connection, call: Any, *arguments: object, **options: object) -> Any:
        name = call.__name__
        if name in ("cursor", "fetchall", "commit", "rollback") or (
            connection.in_transaction if name == "execute" else call.__qualname__ == "Cursor.close"
        ):
            with suppress(sqlite3.ProgrammingError):  # a database in memory is bound to its thread
                return call(*arguments, **options)
        return await on_thread(connection, call, *arguments, **options)

    setattr(Connection, "_execute", execute)  # noqa: B010 - mypy refuses to assign to a method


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


def has_unread_events() -> bool:
    """In the server's process. As they stop, its services store one batch more and drop the rest."""
    from prefect.server.utilities.messaging.memory import METRICS

    return METRICS["events"]["consumed"] < METRICS["events"]["published"]
