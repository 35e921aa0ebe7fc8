"""The private and undocumented parts of Prefect that we use."""

import inspect
import pkgutil

import httpx
import pytest

from flows.server.internals import CREATIONS

CHANGED = "Prefect has changed `{}`. Adapt flows/server/internals.py."


def find(name):
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        pytest.fail(CHANGED.format(name))


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("prefect.context:AsyncClientContext.__enter__", set()),
        ("prefect.utilities.asyncutils:run_coro_as_sync", set()),
        ("prefect.events.worker:EventsWorker.drain_all", {"timeout"}),
        ("prefect.logging.handlers:APILogWorker.drain_all", {"timeout"}),
        ("prefect.server.api.server:create_app", {"ephemeral", "final"}),
    ],
)
def test_a_function_takes_what_we_give_it(name, parameters):
    assert parameters <= inspect.signature(find(name)).parameters.keys(), CHANGED.format(name)


@pytest.mark.parametrize("kind", ["PrefectClient", "SyncPrefectClient"])
def test_a_client_has_hooks_for_responses(kind):
    client = find(f"prefect.client.orchestration:{kind}")("http://prefect.invalid/api")  # makes no request
    hooks = getattr(getattr(client, "_client", None), "event_hooks", {})
    assert isinstance(hooks.get("response"), list), CHANGED.format(f"{kind}._client")


@pytest.mark.parametrize(
    ("name", "texts"),
    [
        ("prefect.server.database.configurations:AioSqliteConfiguration", ['f"BEGIN {mode}"', '"DEFERRED"']),
        ("prefect.deployments.runner:RunnerDeployment", ["exclude_unset=True"]),
    ],
)
def test_the_code_that_we_rely_on_is_there(name, texts):
    source = inspect.getsource(find(name))
    assert all(text in source for text in texts), CHANGED.format(name)


@pytest.mark.parametrize("path", CREATIONS)
def test_a_route_that_creates_exists(prefect_url, path):
    response = httpx.post(prefect_url.removesuffix("/api") + path, json={}, trust_env=False)
    assert response.status_code == httpx.codes.UNPROCESSABLE_ENTITY, CHANGED.format(path)
