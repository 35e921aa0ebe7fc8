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
        ("prefect.flow_engine:FlowRunEngine", {"flow", "parameters", "_flow_run_name_set"}),
        ("prefect.flow_engine:FlowRunEngine.create_flow_run", {"client"}),
        ("prefect.flow_engine:FlowRunEngine.begin_run", set()),
        ("prefect.flow_engine:FlowRunEngine.setup_run_context", {"client"}),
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


def test_a_client_has_hooks_for_responses():
    client = find("prefect.client.orchestration:SyncPrefectClient")("http://prefect.invalid")  # no request
    hooks = getattr(getattr(client, "_client", None), "event_hooks", {})
    assert isinstance(hooks.get("response"), list), CHANGED.format("SyncPrefectClient._client")


@pytest.mark.parametrize(
    ("name", "texts"),
    [
        ("prefect.server.database.configurations:AioSqliteConfiguration", ['f"BEGIN {mode}"', '"DEFERRED"']),
        ("prefect.server.database.configurations:AioSqliteConfiguration", ["SQLITE_BEGIN_MODE.reset("]),
        ("prefect.deployments.runner:RunnerDeployment", ["exclude_unset=True"]),
        ("prefect.flow_engine:run_flow_sync", ["engine.start()", "engine.run_context()", "call_flow_fn()"]),
        ("prefect.server.api.server:create_app", ["background_worker("]),
        (
            "prefect.task_engine:SyncTaskRunEngine",
            ["emit_task_run_state_change_event(", "initial_state=None"],
        ),
        ("aiosqlite:Cursor", ["self._conn._execute(", "self._execute(self._cursor.execute"]),
    ],
)
def test_the_code_that_we_rely_on_is_there(name, texts):
    source = inspect.getsource(find(name))
    assert all(text in source for text in texts), CHANGED.format(name)
