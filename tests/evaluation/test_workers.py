"""The runner here is a stand-in that waits on events, so nothing depends on how long anything takes."""

import threading
from dataclasses import replace

import pytest

from evoalloc_core.base.errors import EvoAllocError
from evoalloc_core.base.journal import MemoryJournal
from evoalloc_core.base.threads import gather, spawn
from evoalloc_core.budget.meter import Meter
from evoalloc_core.evaluation.cache import EvaluationCache
from evoalloc_core.evaluation.runner import UnitResult
from evoalloc_core.evaluation.workers import Workers
from evoalloc_core.problems.problem import Contract
from evoalloc_core.search import advice
from evoalloc_core.search.overhead import Overhead, Spend
from evoalloc_core.settings.layers import Layer
from tasks.run.resuming import resume
from tests.support.runs import open_run, play, rows, run, search_of, write_problem


class Slow:
    """Each call claims to have taken a minute. `score` may wait, and gives None for a failure."""

    def __init__(self, capacity, score):
        self.capacity, self.score, self.ran = capacity, score, []

    def run(self, code, calls, deliver):
        for call in calls:
            score = self.score(code, call.index)
            self.ran.append((code, call.index))
            deliver(call, UnitResult("error" if score is None else "ok", score, 60))
            if score is None:
                return


def bench_of(runner):
    return EvaluationCache(Workers(runner), Contract("instances", tuple(range(12))), Meter())


def test_one_candidates_instances_fill_the_idle_workers():
    together = threading.Barrier(4, timeout=20)
    runner = Slow(4, lambda _, index: (4 <= index < 8 and together.wait(), index)[1])
    results = bench_of(runner).measure(MemoryJournal(), "c", "", range(12))
    assert [result.score for result in results] == list(range(12))
    assert len(runner.ran) == 12


def test_the_first_failure_in_order_is_the_result_even_if_a_later_one_comes_sooner():
    later_failed = threading.Event()

    def score(_, index):
        if index == 7:
            later_failed.set()
        return None if index == 7 or (index == 5 and later_failed.wait(20)) else 1.0

    runner, journal = Slow(4, score), MemoryJournal()
    for _ in range(2):  # the second time, from the journal
        results = bench_of(runner).measure(journal, "c", "", range(12))
        assert [result.status for result in results] == ["ok"] * 5 + ["error"]
    assert len(runner.ran) == len(set(runner.ran))


def test_the_oldest_generation_gets_the_next_worker():
    started, go = threading.Event(), threading.Event()
    runner = Slow(1, lambda *_: (started.set(), float(go.wait(20)))[1])
    bench = bench_of(runner)

    def ask(rank):
        return spawn(
            lambda: bench.measure(MemoryJournal(), "c", f"g{rank}", [0], rank=rank), threading.Event()
        )

    asked = [ask(9)]
    started.wait(20)
    asked += [ask(3), ask(1), ask(2)]
    while bench.workers._slots.waiting < 3:
        go.wait(0.01)
    go.set()
    gather(asked)
    assert [code for code, _ in runner.ran] == ["g9", "g1", "g2", "g3"]


def test_an_evaluation_that_waited_past_the_time_limit_does_not_start():
    started, go = threading.Event(), threading.Event()
    runner = Slow(1, lambda *_: (started.set(), float(go.wait(20)))[1])
    bench = bench_of(runner)
    first = spawn(lambda: bench.measure(MemoryJournal(), "c", "first", [0]), threading.Event())
    started.wait(20)
    second = spawn(lambda: bench.measure(MemoryJournal(), "c", "second", [0]), threading.Event())
    while not bench.workers._slots.waiting:
        go.wait(0.01)
    bench.meter.max_time = 0
    go.set()
    assert [len(results) for results in gather([first, second])] == [1, 0]


def test_set_up_inside_the_first_call_is_not_paid_for_every_instance():
    class Caching:
        capacity, processes = 4, 0

        def run(self, code, calls, deliver):
            self.processes += 1
            for call in calls:
                deliver(call, UnitResult("ok", 1.0, 10 if call is calls[0] else 0.1))

    runner = Caching()
    assert len(bench_of(runner).measure(MemoryJournal(), "c", "", range(12))) == 12
    assert runner.processes == 3


@pytest.mark.parametrize(("evaluating", "told"), [(200, "About --lag 3"), (700, None), (20, None)])
def test_idle_workers_are_met_with_the_lag_that_would_fill_them(
    store, tmp_path, monkeypatch, evaluating, told
):
    monkeypatch.setattr(Meter, "sitting_seconds", 100)
    with open_run(store, write_problem(tmp_path / "p"), workers=8) as session:
        search = session.search
        search.meter.add(0, 0, seconds=9999)  # of an earlier sitting
        standing = replace(search.latest, generation=10, overhead=Overhead(evaluating=Spend(evaluating)))
        text = dict(advice.warnings(search, standing, final=False)).get("idle")
    assert told in text if told else text is None


@pytest.mark.parametrize(("before", "after"), [(0, 3), (3, 0)])
def test_a_resume_can_change_the_lag(store, tmp_path, before, after):
    run(
        store,
        write_problem(tmp_path / "p"),
        allocator="full",
        generation_size=2,
        max_candidates=6,
        lag=before,
    )
    with resume(store, "r", [Layer("flags", {"lag": after, "max_candidates": 20})]) as session:
        session.run(play)
    assert rows(store, "select status, candidates from runs") == [{"status": "completed", "candidates": 20}]


def test_generations_under_way_keep_their_parents_when_the_lag_is_lowered(store, tmp_path):
    problem, settings = write_problem(tmp_path / "p"), {"allocator": "full", "generation_size": 3, "lag": 3}
    together = threading.Barrier(4, timeout=20)

    def stop_the_last_four(run_id, number):
        if number > 2:
            together.wait()
            raise EvoAllocError("stopped")
        play(run_id, number)

    def stop_after_one(run_id, number):
        if number > 3:
            raise EvoAllocError("stopped")
        play(run_id, number)

    with pytest.raises(EvoAllocError), open_run(store, problem, max_candidates=18, **settings) as session:
        session.run(stop_the_last_four)
    with pytest.raises(EvoAllocError), resume(store, "r", [Layer("flags", {"lag": 0})]) as session:
        session.run(stop_after_one)
    with resume(store, "r") as session:
        session.run(play)
    run(store, problem, "whole", max_candidates=18, **settings)
    assert search_of(store, "r") == search_of(store, "whole")


def test_overlapping_generations_count_their_time_once(store, tmp_path):
    whole = run(store, write_problem(tmp_path / "p"), allocator="full", max_candidates=32, lag=3)
    assert 0 < rows(store, "select max(seconds) as s from progress")[0]["s"] <= whole["seconds"]
