"""The private and undocumented parts of Prefect that we use."""

import inspect
import pkgutil

import pytest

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
        ("prefect.server.database.configurations:AioSqliteConfiguration", {"connection_url"}),
        ("prefect.server.database.configurations:AsyncPostgresConfiguration", {"connection_url"}),
        ("prefect.server.database.dependencies:temporary_database_config", {"tmp_database_config"}),
        ("prefect.server.database.interface:PrefectDBInterface.create_db", set()),
        ("prefect.server.database.interface:PrefectDBInterface.engine", set()),
        ("prefect.server.database.orm_models:AioSqliteORMConfiguration.versions_dir.fget", set()),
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
        ("prefect.server.database.configurations:AioSqliteConfiguration", ["SQLITE_BEGIN_MODE.reset("]),
        ("prefect.deployments.runner:RunnerDeployment", ["exclude_unset=True"]),
        ("prefect._internal.engine:dynamic_key_for_task_run", ["task_run_dynamic_keys[task.task_key]"]),
    ],
)
def test_the_code_that_we_rely_on_is_there(name, texts):
    source = inspect.getsource(find(name))
    assert all(text in source for text in texts), CHANGED.format(name)
