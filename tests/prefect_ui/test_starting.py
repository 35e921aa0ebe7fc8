"""What a run does while its server is not there yet."""

import inspect
import os
import subprocess
import sys
import threading
from concurrent.futures import Future
from unittest import mock

import pytest

from evoalloc_core.base.errors import BadInput, EvoAllocError
from evoalloc_core.search.generation import Generation
from flows.server import internals
from flows.server.launcher import Spare, seems_configured
from flows.starting import go_ahead, report
from tests.resume.model import EVALUATOR
from tests.support.command import lent_process
from tests.support.model_server import ModelServer
from tests.support.runs import open_run, rows, write_problem
from tests.support.waiting import until

SEARCH = {"allocator": "full", "generation_size": 2, "max_candidates": 4}


@pytest.fixture
def problem(tmp_path):
    return write_problem(tmp_path / "problem", evaluator=EVALUATOR)


def test_the_search_starts_without_the_slow_libraries():
    modules = "evoalloc.terminal.run, evoalloc.terminal.progress, evoalloc.api.runs, tasks.run.opening"
    code = f"import sys, flows.starting, {modules}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert {"prefect", "litellm", "scipy", "httpx"}.isdisjoint(loaded.split())


def test_generations_that_are_over_or_under_way_are_reported_whole(store, problem, prefect_url, monkeypatch):
    from prefect import get_client
    from prefect.client.schemas.filters import FlowRunFilter, LogFilter

    def late():
        until(lambda: session.search.latest.generation == 0)
        return prefect_url

    def slow(generation):
        until(lambda: session.listeners)  # those of the flow
        evaluate(generation)

    evaluate = Generation.evaluate
    monkeypatch.setattr(Generation, "evaluate", slow)
    with lent_process(), open_run(store, problem, "ahead", **SEARCH) as session:
        go_ahead(session)
        report(session, spare := Spare(late, mock.Mock()))
    spare.dismiss.assert_called()
    count, named = session.search.latest.generation + 1, FlowRunFilter(name={"like_": "ahead"})
    with lent_process(prefect_url), get_client(sync_client=True) as client:
        own, *subflows = sorted(
            client.read_flow_runs(flow_run_filter=named), key=lambda each: each.start_time
        )
        assert [each.name for each in subflows] == [f"ahead generation {n}" for n in range(count)]
        assert {each.state_name for each in (own, *subflows)} == {"Completed"}
        inside = FlowRunFilter(id={"any_": [each.id for each in subflows]})
        states = ["Completed"] * 5 * count
        until(lambda: [task.state_name for task in client.read_task_runs(flow_run_filter=inside)] == states)
        log = [line.message for line in client.read_logs(LogFilter(flow_run_id={"any_": [own.id]}))]
    assert [line.partition(",")[0] for line in log if line.startswith("Generation")] == [
        f"Generation {number}" for number in range(count)
    ]


def test_a_server_that_fails_stops_a_run_that_keeps_its_results(store, problem):
    def failing():
        until(lambda: session.search.latest.generation >= 1)
        raise EvoAllocError("It did not start.")

    with (
        pytest.raises(EvoAllocError, match="did not start"),
        lent_process(),
        open_run(store, problem, **SEARCH | {"max_candidates": 1000}) as session,
    ):
        go_ahead(session)
        report(session, Spare(failing, lambda: None))
    (run,) = rows(store, "from runs")
    assert (run["status"], run["error"]) == ("failed", "It did not start.")
    assert run["candidates"] >= 2


def test_nothing_is_paid_for_until_a_server_of_the_users_own_has_answered(store, problem, prefect_url):
    with (
        ModelServer(lambda _: pytest.fail("A model was asked.")) as model,
        pytest.raises(EvoAllocError, match="answers with"),
        lent_process(f"{prefect_url}/mistyped"),
        open_run(store, problem, models=[{"name": "openai/m", "api_base": model.url}], **SEARCH) as session,
    ):
        session.start_early()
        go_ahead(session)
        until(lambda: session.search.evaluations.calls_made)
        report(session, None)
    assert rows(store, "select status, tokens from runs") == [{"status": "failed", "tokens": 0}]
    assert session.search.latest.generation == -1


@pytest.mark.parametrize(
    ("active", "variables", "expected"),
    [
        ("'ours'", {}, True),
        ("'bare'", {}, False),
        ("'bare'", {"PREFECT_PROFILE": "ours"}, True),
        ("'bare'", {"PREFECT_API_URL": "http://127.0.0.1:4200/api"}, True),
        ("'gone'", {}, False),
        ("not TOML", {}, False),
    ],
)
def test_a_glance_finds_a_configured_server(tmp_path, monkeypatch, active, variables, expected):
    profiles = "[profiles.bare]\n[profiles.ours]\nPREFECT_API_URL = 'http://127.0.0.1:4200/api'"
    (tmp_path / "profiles.toml").write_text(f"active = {active}\n{profiles}")
    monkeypatch.delitem(sys.modules, "prefect.settings", raising=False)
    with mock.patch.dict(os.environ, PREFECT_HOME=str(tmp_path), **variables):
        assert seems_configured() is expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".env", "PREFECT_API_URL=http://127.0.0.1:4200/api"),
        ("prefect.toml", "api.url = 'http://127.0.0.1:4200/api'"),
    ],
)
def test_a_server_that_the_working_folder_names_is_found_too(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    script = "from flows.server.launcher import seems_configured; print(seems_configured())"
    said = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env={"HOME": str(tmp_path)})
    assert said == b"True\n"


def test_a_failed_search_does_not_wait_for_a_temporary_server():
    from flows.server.connection import connected

    failed, dismissed = Future(), threading.Event()
    failed.set_exception(BadInput("no score"))
    with (
        lent_process(),
        pytest.raises(BadInput, match="no score"),
        connected(Spare(dismissed.wait, dismissed.set), unless=failed),
    ):
        pytest.fail("There is no server.")
    assert dismissed.is_set()


def test_a_spare_is_dismissed_at_once_if_a_server_is_configured(prefect_url):
    from flows.server.connection import connected

    spare = Spare(mock.Mock(), mock.Mock())
    with lent_process(prefect_url), connected(spare):
        spare.dismiss.assert_called()
    spare.start.assert_not_called()


def test_the_server_can_tell_that_events_wait():
    import asyncio

    from prefect.server.events import messaging
    from prefect.server.utilities.messaging.memory import MemoryMessage, Topic

    assert 'topic="events"' in inspect.getsource(messaging)
    subscription = (topic := Topic.by_name("events")).subscribe()
    try:
        assert not internals.has_unread_events()
        asyncio.run(topic.publish(MemoryMessage(b"", {})))
        assert internals.has_unread_events()
    finally:
        topic.unsubscribe(subscription)
