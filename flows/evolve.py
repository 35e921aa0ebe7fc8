"""A run: generations until a limit is reached."""

from collections.abc import Iterator
from contextlib import contextmanager

from prefect import flow
from prefect.context import AsyncClientContext
from prefect.utilities.asyncutils import run_coro_as_sync

from flows.artifacts import publishing
from flows.generation import generation
from tasks.session import Session, session_of


@flow(flow_run_name="{run_id}", persist_result=False)
def evolve(run_id: str) -> None:
    """Evolve a program. This run was started outside Prefect; `evoalloc resume` continues it."""
    conduct(session_of(run_id))


def conduct(session: Session) -> None:
    """Inside a flow: take an open run to its end."""
    with publishing(session), _one_client():
        session.run(generation)


@contextmanager
def _one_client() -> Iterator[None]:
    """Prefect would make a client for each subflow, and load every certificate authority for it."""
    shared = AsyncClientContext()
    run_coro_as_sync(shared.client.__aenter__())
    try:
        with shared:
            yield
    finally:
        run_coro_as_sync(shared.client.__aexit__(None, None, None))
