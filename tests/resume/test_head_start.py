"""The search that runs before its flow does. Subflows are played here without Prefect."""

import threading
import time
from collections import Counter
from contextlib import suppress

import pytest

from evoalloc_core.base.errors import BadInput, Paused, TransientError
from evoalloc_core.models.gateway import Gateway
from evoalloc_core.problems.prepare import prepare
from evoalloc_core.search.generation import Generation
from evoalloc_core.settings.layers import Layer
from flows.starting import go_ahead
from tasks.run import head_start, resuming
from tasks.run.opening import start
from tasks.run.session import session_of
from tests.resume.model import EVALUATOR
from tests.support.runs import open_run, play, rows, run, search_of, write_problem
from tests.support.waiting import until

SEARCH = {"allocator": "full", "generation_size": 2, "max_candidates": 8}
MODEL = {"models": [{"name": "openai/m", "api_base": "http://127.0.0.1:9"}]}


@pytest.fixture
def problem(tmp_path):
    return write_problem(tmp_path / "problem", evaluator=EVALUATOR)


@pytest.fixture
def evaluated(monkeypatch):
    """How often the work of each generation's task `evaluate` has been done."""
    times, evaluate = Counter(), Generation.evaluate

    def counted(generation):
        times[generation.number] += 1
        evaluate(generation)

    monkeypatch.setattr(Generation, "evaluate", counted)
    return times


class Subflows:
    """Runs each task, and once more after a `TransientError`."""

    def __init__(self):
        self.begun, self.ended = [], []

    def __call__(self, run_id, number):
        self.begun.append(number)
        for task in head_start.TASKS:
            try:
                session_of(run_id).perform(number, task)
            except TransientError:
                session_of(run_id).perform(number, task)
        self.ended.append(number)


def open_early(store, problem, **settings):
    prepared = prepare(str(problem), flags=[Layer("the test", SEARCH | settings)])
    return start(store, "r", prepared.problem, prepared.settings, early=True)


@pytest.mark.parametrize(("ahead", "lag"), [(2, 0), (3, 1), (32, 0)])
def test_each_generation_is_done_once_and_gets_a_subflow(store, problem, monkeypatch, evaluated, ahead, lag):
    monkeypatch.setattr(head_start, "MOST_GENERATIONS", ahead)
    with open_run(store, problem, lag=lag, **SEARCH) as session:
        go_ahead(session)
        until(lambda: session.head_start.search.done() or session.search.latest.generation >= ahead - 1)
        assert max(evaluated) < ahead
        session.run(subflows := Subflows())
    numbers = list(range(session.search.latest.generation + 1))
    assert subflows.begun[:ahead] == numbers[:ahead]
    assert sorted(subflows.ended) == numbers
    assert evaluated == Counter(numbers[1:])
    run(store, problem, "plain", lag=lag, **SEARCH)
    assert search_of(store, "r") == search_of(store, "plain")


def test_generations_that_end_in_any_order_each_get_a_subflow(store, problem):
    with open_run(store, problem, lag="auto", **SEARCH) as session:
        go_ahead(session)
        until(lambda: session.search.latest.ledger.candidates)
        session.run(subflows := Subflows())
    committed = rows(store, "select generation from generations order by all")
    assert sorted(subflows.ended) == [row["generation"] for row in committed]
    assert rows(store, "select status, candidates from runs") == [{"status": "completed", "candidates": 8}]


def test_a_task_joins_work_that_is_under_way(store, problem, monkeypatch, evaluated):
    reached, joined, evaluate = threading.Event(), threading.Event(), Generation.evaluate

    def slow(generation):
        reached.set()
        assert joined.wait(60)
        evaluate(generation)

    def subflow(run_id, number):
        if number == 1:
            joined.set()
        Subflows()(run_id, number)

    monkeypatch.setattr(Generation, "evaluate", slow)
    with open_run(store, problem, **SEARCH) as session:
        go_ahead(session)
        assert reached.wait(60)
        session.run(subflow)
    assert set(evaluated.values()) == {1}
    assert rows(store, "select status, candidates from runs") == [{"status": "completed", "candidates": 8}]


def test_trouble_that_may_pass_waits_for_the_task_to_retry_it(store, problem, monkeypatch):
    tries, allocate = Counter(), Generation.allocate

    def flaky(generation):
        tries[generation.number] += 1
        if (generation.number, tries[1]) == (1, 1):
            raise TransientError("an outage")
        allocate(generation)

    monkeypatch.setattr(Generation, "allocate", flaky)
    with open_run(store, problem, **SEARCH) as session:
        go_ahead(session)
        until(lambda: tries[1])
        session.run(Subflows())
    assert (tries[1], tries[2]) == (2, 1)
    assert rows(store, "select status from runs") == [{"status": "completed"}]


def test_a_failure_ends_the_search_at_once_and_then_its_subflow(store, problem, monkeypatch):
    def refuse(_):
        raise BadInput("refused")

    monkeypatch.setattr(Generation, "mutate", refuse)  # the seeds have their own
    with suppress(BadInput), open_run(store, problem, **SEARCH) as session:
        go_ahead(session)
        assert str(session.head_start.search.exception(60)) == "refused"
        session.run(subflows := Subflows())
    assert (subflows.begun, subflows.ended) == ([0, 1], [0])
    assert rows(store, "select status, error from runs") == [{"status": "failed", "error": "refused"}]


def test_a_pause_needs_no_flow_and_a_resume_goes_on(store, problem, monkeypatch):
    monkeypatch.setattr(head_start, "MOST_GENERATIONS", 2)
    with pytest.raises(Paused), open_run(store, problem, **SEARCH) as session:
        go_ahead(session)
        until(lambda: session.search.latest.generation == 1)
        session.inbox.post("pause")
        session.head_start.search.result(60)
    assert rows(store, "select status from runs") == [{"status": "paused"}]
    with resuming.resume(store, "r", []) as session:
        session.run(play)
    assert rows(store, "select status, candidates from runs") == [{"status": "completed", "candidates": 8}]


def test_an_interrupt_halts_a_search_that_is_ahead(store, tmp_path, monkeypatch):
    hanging = write_problem(tmp_path / "hanging", evaluator="import time\ndef evaluate(_): time.sleep(600)")
    wait = head_start.wait

    def interrupted(futures, seconds=None):
        if seconds == head_start._SLOW_POLL:
            raise KeyboardInterrupt
        return wait(futures, seconds)

    monkeypatch.setattr(head_start, "wait", interrupted)
    with pytest.raises(KeyboardInterrupt), open_run(store, hanging, **SEARCH) as session:
        go_ahead(session)
        until(lambda: session.activity == "evaluate")
        session.run(Subflows())
    assert session.head_start.search.exception(60)
    assert rows(store, "select status from runs") == [{"status": "interrupted"}]


def test_a_reply_that_arrives_as_the_server_fails_is_kept(store, problem, monkeypatch):
    asked = threading.Event()

    def late(generation):
        asked.set()
        assert session.search.meter.halted.wait(60)
        time.sleep(0.2)
        generation.journal.put("reply", {"text": "paid for"})

    monkeypatch.setattr(Generation, "mutate", late)
    with suppress(BadInput), open_run(store, problem, **SEARCH) as session:
        go_ahead(session)
        assert asked.wait(60)
        raise BadInput("no server")
    assert session.head_start.search.done()
    with resuming.resume(store, "r", []) as session:
        assert session.journal(1).get("reply") == {"text": "paid for"}


def test_the_seed_is_scored_while_models_are_checked_and_a_refusal_leaves_no_run(store, problem, monkeypatch):
    def unpriced(*_):
        pytest.fail("A price takes LiteLLM, for which the seed must not wait.")

    def refuse(*_):
        until(lambda: any(b"evaluation/g0-0" in file.read_bytes() for file in journals.glob("*")))
        raise BadInput("Model openai/m needs a key")

    journals = store.run_folder("r") / "journals"
    monkeypatch.setattr(Gateway, "price", unpriced)
    monkeypatch.setattr(Gateway, "preflight", refuse)
    with pytest.raises(BadInput, match="needs a key"):
        open_early(store, problem, allocator="evoalloc", **MODEL)
    assert store.run_ids() == []
    assert not store.run_folder("r").exists()


def test_nothing_is_committed_before_the_listeners_are_in_place(store, problem):
    with open_early(store, problem) as session:
        until(lambda: session.search.evaluations.calls_made >= 3)
        assert session.search.latest.generation == -1
        session.listeners.append((heard := []).extend)
        session.run(Subflows())
    assert any(getattr(row, "operator", None) == "seed" for row in heard)
