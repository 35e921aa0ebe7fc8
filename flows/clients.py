"""Prefect's clients, set up for a flow that starts subflows quickly and side by side."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import httpx
from prefect.client.orchestration import get_client
from prefect.context import AsyncClientContext
from prefect.utilities.asyncutils import run_coro_as_sync

QUICK_RETRIES = 3


@contextmanager
def for_subflows() -> Iterator[None]:
    """Inside a flow. Prefect would make a client for each subflow, and load every certificate for it."""
    shared = AsyncClientContext()
    shared.client._client.event_hooks["response"].append(_hurry_async)
    get_client(sync_client=True)._client.event_hooks["response"].append(hurry)
    run_coro_as_sync(shared.client.__aenter__())
    try:
        with shared:
            yield
    finally:
        run_coro_as_sync(shared.client.__aexit__(None, None, None))


def hurry(response: httpx.Response) -> None:
    """A stock server on SQLite answers 503 when two writes meet. Prefect would pause for 2, 4 and 8 s."""
    if response.status_code == httpx.codes.SERVICE_UNAVAILABLE:
        extensions = response.request.extensions
        tries = extensions["evoalloc_tries"] = extensions.get("evoalloc_tries", 0) + 1
        if tries <= QUICK_RETRIES:
            response.headers.setdefault("Retry-After", f"{random.uniform(0.02, 0.08) * 3**tries:.3f}")


async def _hurry_async(response: httpx.Response) -> None:
    hurry(response)
