import os
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import httpx
import pytest
from prefect import flow, task
from prefect.client.base import PrefectHttpxSyncClient
from prefect.client.orchestration import get_client
from prefect.events.worker import EventsWorker
from prefect.runtime import flow_run

from evoalloc_core.base.threads import fan_out
from flows.server.connection import using
from flows.server.internals import as_subflow, retry_soon


def test_a_busy_database_is_asked_again_soon_and_an_outage_is_waited_out(monkeypatch):
    pauses, statuses = [], iter([503] * 4 + [200])
    monkeypatch.setattr("prefect.client.base.time.sleep", pauses.append)
    transport = httpx.MockTransport(lambda _: httpx.Response(next(statuses)))
    with PrefectHttpxSyncClient(transport=transport, event_hooks={"response": [retry_soon]}) as client:
        assert client.get("http://127.0.0.1/api/health").status_code == 200
    assert sum(pauses[:3]) < 4 < pauses[3]


def test_a_subflow_takes_three_requests_and_ends_as_its_function_does(prefect_url, monkeypatch):
    running, seen, requests, events, send = set(), [], [], [], EventsWorker.send
    monkeypatch.setattr(EventsWorker, "send", lambda it, event: (events.append(event.event), send(it, event)))

    @flow(flow_run_name="{run_id} part {number}")
    def part(run_id: str, number: int) -> None:
        seen.extend(running)
        task(lambda: 1 / number)()

    @flow
    def whole():
        play, client = as_subflow(part, running), get_client(sync_client=True)
        client._client.event_hooks["request"].append(requests.append)
        play("r", 1)
        assert len([each for each in requests if "/logs" not in each.url.path]) == 3
        with pytest.raises(ZeroDivisionError):
            play("r", 0)
        subflows = [client.read_flow_run(each) for each in seen]
        nodes = [client.read_task_run(each.parent_task_run_id) for each in subflows]
        assert [each.name for each in subflows] == ["r part 1", "r part 0"]
        assert [each.state_name for each in (*subflows, *nodes)] == ["Completed", "Failed"] * 2
        assert all(each.start_time < each.end_time and each.run_count == 1 for each in subflows)
        assert {str(each.flow_run_id) for each in nodes} == {flow_run.id}

    with using(prefect_url):
        whole()
    assert not running
    told = [name.removeprefix("prefect.task-run.") for name in events if "task-run" in name]
    assert told == ["Running", "Completed", "Running", "Failed"]


def test_our_own_server_lets_subflows_start_side_by_side(prefect_url):
    with httpx.Client(base_url=prefect_url, timeout=120, trust_env=False) as api:
        flow_id = api.post("/flows/", json={"name": "side-by-side"}).json()["id"]
        top = api.post("/flow_runs/", json={"flow_id": flow_id}).json()["id"]

        def start_subflow(number):
            node = {"flow_run_id": top, "task_key": "generation", "dynamic_key": str(number)}
            parent = api.post("/task_runs/", json=node).raise_for_status().json()["id"]
            return api.post(
                "/flow_runs/", json={"flow_id": flow_id, "parent_task_run_id": parent}
            ).status_code

        assert fan_out(start_subflow, range(8), threading.Event()) == [201] * 8


def test_a_request_that_reads_and_then_writes_waits_for_another_process(prefect_url):
    (file,) = Path(os.environ["PREFECT_HOME"]).glob("evoalloc/*.db")
    with httpx.Client(base_url=prefect_url, timeout=120, trust_env=False) as api:
        deployment = api.get("/deployments/name/evolve/evolve").json()["id"]
        with closing(sqlite3.connect(file, timeout=120, check_same_thread=False)) as other:
            other.execute("BEGIN IMMEDIATE")
            (release := threading.Timer(0.5, other.commit)).start()
            made = api.post(f"/deployments/{deployment}/create_flow_run", json={})
            release.join()
    assert made.status_code == httpx.codes.CREATED


def test_a_request_that_writes_and_then_reads_in_a_second_session_does_not_wait_for_itself(prefect_url):
    with httpx.Client(base_url=prefect_url, timeout=120, trust_env=False) as api:
        api.post("/work_pools/", json={"name": "paused", "type": "process"}).raise_for_status()
        paused = api.patch("/work_pools/paused/queues/default", json={"is_paused": True})
    assert paused.status_code == httpx.codes.NO_CONTENT
