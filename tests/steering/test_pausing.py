"""Pause: what is in flight is stored, nothing else starts, and a resume comes to the same end."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.states import Paused as PausedState

import evoalloc
from evoalloc_core.base.errors import BadInput, Paused
from evoalloc_core.models import gateway
from flows import deployed
from flows.server.connection import using
from storage.inbox import Inbox
from storage.store import Store
from tasks.run.resuming import resume
from tasks.run.session import Session
from tests.support.model_server import ModelServer, Raw, completion, error
from tests.support.runs import SEED, open_run, play, rows, run, search_of, write_problem
from tests.support.scripted import script, served_by
from tests.support.ui import living
from tests.support.waiting import until


@pytest.fixture
def problem(tmp_path):
    return write_problem(tmp_path / "problem")


def statuses(store, table, run_id="r"):
    return [each["status"] for each in rows(store, f"from {table} order by all", run_id)]


def test_a_reply_in_flight_is_kept_and_no_other_is_asked_for(store, problem, monkeypatch):
    monkeypatch.setattr(gateway, "_GRACE", 0)  # a run that is halted would give the reply up

    def pausing(request):
        if len(server.requests) == 2:
            evoalloc.pause("r", store=store.root)
            return Raw(200, completion(script(request)), delay=0.3)
        return script(request)

    with ModelServer(pausing) as server:
        settings = served_by(server) | {"allocator": "learned", "lag": 2, "provider.concurrency": 1}
        settings |= {"generation_size": 2, "max_candidates": 6, "budget": 6}
        with pytest.raises(Paused), open_run(store, problem, **settings) as session:
            session.run(play)
        assert len(server.requests) == 2 and statuses(store, "llm_calls") == ["ok", "ok"]
        (stopped,) = rows(store, "from runs")
        assert stopped["status"] == "paused" and "paused" in statuses(store, "generations")
        with resume(store, "r") as session:
            assert session.search.meter.earlier_seconds == stopped["seconds"]
            session.run(play)
        paid = len(server.requests)
        run(store, problem, "whole", **settings)
    assert search_of(store, "r") == search_of(store, "whole") and len(server.requests) == 2 * paid
    assert [(each["kind"], each["generation"]) for each in rows(store, "from steering")] == [("pause", 1)]


def test_pausing_again_and_again_makes_each_evaluator_call_once_and_leaves_no_process(store, problem):
    before, calls = set(psutil.Process().children(recursive=True)), []
    settings = {"budget": 4, "max_candidates": 4, "generation_size": 4, "workers": 1}

    def go(session, pause_after):
        meter, charge = session.search.meter, session.search.meter.charge_worker

        def charged(seconds):
            charge(seconds)
            if session.search.evaluations.calls_made + 1 == pause_after:
                evoalloc.pause("r", store=store.root)

        meter.charge_worker = charged
        with session:
            try:
                session.run(play)
            finally:
                calls.append(session.search.evaluations.calls_made)

    with open_run(store, problem, "whole", **settings) as whole:
        whole.run(play)
    total, holdout = (
        whole.search.evaluations.calls_made,
        len(rows(store, "from instance_results where split = 'holdout'")),
    )
    planned = [5, 14, total - holdout - 19, 1]  # in the seed, in a race, after the search, in the holdout
    for number, pause_after in enumerate(planned):
        with pytest.raises(Paused):
            go(resume(store, "r") if number else open_run(store, problem, **settings), pause_after)
        assert rows(store, "select status, holdout_seed_score as s from runs", "r") == [
            {"status": "paused", "s": None}
        ]
        assert not living(set(psutil.Process().children(recursive=True)) - before)
    assert "paused already" in evoalloc.pause("r", store=store.root)
    go(resume(store, "r"), None)
    assert calls == [*planned, holdout - 1] and search_of(store, "r") == search_of(store, "whole")
    assert len(rows(store, "from steering")) == len(planned)


def test_a_wait_for_a_provider_ends_at_a_pause(store, problem):
    def busy(_):
        evoalloc.pause("r", store=store.root)
        return error(429, "Slow down.", headers={"Retry-After": "3000"})

    with ModelServer(busy) as server, pytest.raises(Paused):
        run(store, problem, **served_by(server), generation_size=1, provider={"max_wait": 3600})
    assert len(server.requests) == 1


def test_a_resume_lifts_no_pause_that_comes_once_it_has_the_run(store, problem, monkeypatch):
    with open_run(store, problem):
        pass
    said = []
    monkeypatch.setattr(
        Store, "require_resumable", lambda *_: said.append(evoalloc.pause("r", store=store.root))
    )
    with pytest.raises(Paused), resume(store, "r") as session:
        session.run(play)
    assert "starts nothing more" in said[0]


class Held:
    """A mutator whose first proposal lasts until the run is told to pause."""

    def __init__(self, store, run_id):
        self.inbox, self.reached = Inbox(store.run_folder(run_id)), threading.Event()
        evoalloc.register_mutator("held", self)

    def propose(self, assignment, ask):
        if not self.reached.is_set():
            self.reached.set()
            until(self.inbox.has_pause)
        return evoalloc.Proposal(code=SEED.replace("1.0", str(assignment.rng.random())), operator="any")


def flow_runs(*names):
    with get_client(sync_client=True) as client:
        return client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate({"name": {"any_": names}}))


def test_pausing_a_subflow_pauses_a_run_from_python_and_schedules_leave_it(
    store, problem, prefect_url, monkeypatch
):
    held = Held(store, "sub")

    def pause_the_subflow():
        until(held.reached.is_set)
        with using(prefect_url), get_client(sync_client=True) as client:
            (subflow,) = until(lambda: flow_runs("sub generation 1"))  # which may follow its work
            client.set_flow_run_state(subflow.id, PausedState())

    with ThreadPoolExecutor() as pool, using(prefect_url):
        pressed = pool.submit(pause_the_subflow)
        result = evoalloc.evolve(
            problem, run_id="sub", store=store.root, mutator="held", allocator="full", budget=1
        )
        pressed.result()
        assert (result.status, result.work, result.holdout_best_score) == ("paused", 0, None)
        ended = [(each.state.name, each.state.is_final()) for each in flow_runs("sub", "sub generation 1")]
        assert ended == [("Paused", True)] * 2  # so the UI offers no Resume, which would start nothing

        form = {"run_id": "sub", "store": str(store.root), "return_state": True}
        with monkeypatch.context() as patch:
            patch.setattr(deployed, "is_unattended", lambda: True)
            assert deployed.evolve(str(problem), budget=50, **form).name == "Skipped"
        refused = deployed.steer(hint="Sort.", program="def f(:", **form)
        assert refused.is_failed() and "It is stopped" in refused.message and "outside the" in refused.message
        assert deployed.resume(**form).name == "Completed"
    assert [(each["status"], each["work"]) for each in rows(store, "from runs")] == [("completed", 1)]


@pytest.mark.parametrize("too_late_for_the_run", [False, True])
def test_a_comparison_stops_with_its_run_and_takes_no_hint(
    store, problem, prefect_url, cli_here, monkeypatch, too_late_for_the_run
):
    said = []

    def pausing(session, _):  # in place of the search, which has nothing to add here
        said.append(pool.submit(evoalloc.pause, "c", wait=True, store=store.root))
        until(session.inbox.has_pause)
        if not too_late_for_the_run:
            session.search.meter.check_running()

    monkeypatch.setattr(Session, "run", pausing)
    with ThreadPoolExecutor() as pool:
        done = cli_here("compare", problem, "--run-id", "c", "--budget", 1, "--json", server=prefect_url)
    assert "c.full.1 has stopped" in said[0].result()
    assert (done.returncode, json.loads(done.stdout)["status"]) == (0, "paused")
    assert store.run_ids() == ["c.full.1"]
    with pytest.raises(BadInput, match="no run of the comparison c is going"):
        evoalloc.pause("c", store=store.root)
    with pytest.raises(BadInput, match="unfair"):
        evoalloc.hint("c.full.1", "Sort.", store=store.root)
