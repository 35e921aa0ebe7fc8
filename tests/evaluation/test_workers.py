"""The runner here is a stand-in that waits on events, so nothing depends on how long anything takes."""

import threading
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import pytest

from evoalloc_core.base.errors import EvoAllocError
from evoalloc_core.base.journal import MemoryJournal
from evoalloc_core.base.threads import gather, spawn
from evoalloc_core.budget.ledger import Ledger
from evoalloc_core.budget.meter import Meter
from evoalloc_core.evaluation import workers
from evoalloc_core.evaluation.cache import EvaluationCache
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.runner import Call, UnitResult
from evoalloc_core.evaluation.workers import Workers
from evoalloc_core.problems.problem import Contract
from evoalloc_core.search import advice
from evoalloc_core.settings.layers import Layer
from tasks.run.resuming import resume
from tests.support.runs import open_run, play, rows, run, search_of, write_problem
from tests.support.waiting import until

PLAN = Plan(12)


class Slow:
    """Each call claims to have taken a minute. `score` may wait, and gives None for a failure."""

    def __init__(self, capacity, score, seconds=(60, 60)):
        """`seconds` are those of a later call, and of a process's first."""
        self.capacity, self.score, self.seconds = capacity, score, seconds
        self.ran, self.started, self.alive = [], [], set()

    def open(self, code):
        return Process(self, code)


class Process:
    def __init__(self, runner, code):
        self.runner, self.code = runner, code

    def step(self, calls, deliver):
        runner = self.runner
        for call in calls:
            if starts := self not in runner.alive:
                runner.alive.add(self)
                runner.started.append(self.code)
            score = runner.score(self.code, call.index)
            runner.ran.append((self.code, call.index))
            status, seconds = "error" if score is None else "ok", runner.seconds[starts]
            deliver(call, UnitResult(status, score, seconds, setup_seconds=0.001 * starts))
            if score is None:
                return

    def close(self):
        self.runner.alive.discard(self)


def cache_of(runner, **options):
    return EvaluationCache(Workers(runner, **options), Contract("instances", tuple(range(12))), Meter())


def measure(cache, code, units, journal=None, rank=0):
    with cache.open(journal or MemoryJournal(), "c", code, PLAN, rank=rank) as step:
        return step(units)


def test_one_candidates_instances_fill_the_idle_workers():
    together = threading.Barrier(4, timeout=20)
    runner = Slow(4, lambda _, index: (4 <= index < 8 and together.wait(), index)[1])
    results = measure(cache_of(runner), "", range(12))
    assert [result.score for result in results] == list(range(12))
    assert len(runner.ran) == 12
    assert not runner.alive


def test_an_evaluation_keeps_its_worker_and_process_while_decisions_are_quick(monkeypatch):
    monkeypatch.setattr(workers, "PATIENCE", 60)
    runner = Slow(1, lambda *_: 1.0)
    cache = cache_of(runner)
    with cache.open(MemoryJournal(), "c", "racing", PLAN) as step:
        step([0])
        waiting = spawn(lambda: measure(cache, "waiting", [0]), threading.Event())
        until(lambda: cache.workers.slots.waiting)
        step([1])
    waiting.result(20)
    assert runner.ran == [("racing", 0), ("racing", 1), ("waiting", 0)]
    assert runner.started == ["racing", "waiting"]


@pytest.mark.parametrize(("memory", "again"), [(True, ["c"]), (False, ["c", "b", "a"])])
def test_one_that_waits_gives_up_its_worker_and_beyond_a_bound_its_process(monkeypatch, memory, again):
    monkeypatch.setattr(workers, "PATIENCE", 0)
    monkeypatch.setattr(workers, "MOST_PAUSED", 2)
    runner = Slow(1, lambda *_: 1.0)
    cache = cache_of(runner, spare_memory=lambda: memory)
    with ExitStack() as stack:
        steps = {code: stack.enter_context(cache.open(MemoryJournal(), code, code, PLAN)) for code in "abcd"}
        for unit, code in enumerate("abcdcba"):
            assert steps[code]([unit])[0].score == 1
            assert len(runner.alive) <= 3
    assert runner.started == ["a", "b", "c", "d", *again]
    assert not runner.alive


def test_with_no_room_to_pause_a_staged_evaluation_keeps_its_worker_and_repeats_nothing(monkeypatch):
    monkeypatch.setattr(workers, "PATIENCE", 0)
    runner, asked = Slow(1, lambda *_: 1.0), threading.Event()
    shared = Workers(runner, spare_memory=asked.set)
    cache = EvaluationCache(shared, Contract("stages", ("build", "run")), Meter())
    with cache.open(MemoryJournal(), "c", "built", Plan(2, stage_work=(1, 1))) as step:
        step([0])
        waiting = spawn(lambda: measure(cache, "next", [0]), threading.Event())
        until(lambda: asked.is_set() and shared.slots.waiting)
        step([1])
    waiting.result(20)
    assert runner.started == ["built", "next"]


def test_a_step_that_waits_only_for_its_helpers_leaves_its_worker_to_others():
    helping, other_ran = threading.Event(), threading.Event()

    def score(code, index):
        if code == "other":
            other_ran.set()
        elif index == 4:
            helping.wait(20)
        elif index == 5:
            helping.set()
            return float(other_ran.wait(20))
        return 1.0

    cache = cache_of(Slow(2, score))
    spread = spawn(lambda: measure(cache, "spread", range(6)), threading.Event())
    helping.wait(20)
    measure(cache, "other", [0])
    assert [result.score for result in spread.result(30)] == [1] * 6


def test_the_first_failure_in_order_is_the_result_even_if_a_later_one_comes_sooner():
    later_failed = threading.Event()

    def score(_, index):
        if index == 7:
            later_failed.set()
        return None if index == 7 or (index == 5 and later_failed.wait(20)) else 1.0

    runner, journal = Slow(4, score), MemoryJournal()
    for _ in range(2):  # the second time, from the journal
        results = measure(cache_of(runner), "", range(12), journal)
        assert [result.status for result in results] == ["ok"] * 5 + ["error"]
    assert len(runner.ran) == len(set(runner.ran))


def test_the_oldest_generation_gets_the_next_worker():
    started, go = threading.Event(), threading.Event()
    runner = Slow(1, lambda *_: (started.set(), float(go.wait(20)))[1])
    cache = cache_of(runner)

    def ask(rank):
        return spawn(lambda: measure(cache, f"g{rank}", [0], rank=rank), threading.Event())

    asked = [ask(9)]
    started.wait(20)
    asked += [ask(3), ask(1), ask(2)]
    while cache.workers.slots.waiting < 3:
        go.wait(0.01)
    go.set()
    gather(asked)
    assert [code for code, _ in runner.ran] == ["g9", "g1", "g2", "g3"]


def test_an_evaluation_that_waited_past_the_time_limit_does_not_start():
    started, go = threading.Event(), threading.Event()
    runner = Slow(1, lambda *_: (started.set(), float(go.wait(20)))[1])
    cache = cache_of(runner)
    first = spawn(lambda: measure(cache, "first", [0]), threading.Event())
    started.wait(20)
    second = spawn(lambda: measure(cache, "second", [0]), threading.Event())
    while not cache.workers.slots.waiting:
        go.wait(0.01)
    cache.meter.max_time = 0
    go.set()
    assert [len(results) for results in gather([first, second])] == [1, 0]


def test_set_up_inside_the_first_call_is_not_paid_for_every_instance():
    runner = Slow(4, lambda *_: 1.0, seconds=(0.1, 10))
    assert len(measure(cache_of(runner), "", range(12))) == 12
    assert len(runner.started) == 1


@pytest.mark.parametrize(
    ("seconds", "waited", "told"), [(100, 70, "About 70%"), (100, 9, None), (9, 8, None)]
)
def test_much_waiting_is_met_with_the_lag_that_would_save_it(store, tmp_path, seconds, waited, told):
    with open_run(store, write_problem(tmp_path / "p"), workers=8) as session:
        search = session.search
        checkpoint = replace(
            search.latest, generation=10, ledger=Ledger(seconds=seconds, waiting_seconds=waited)
        )
        text = dict(advice.warnings(search, checkpoint, final=False)).get("idle")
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


def test_with_no_room_one_that_waits_for_a_sibling_gives_up_even_its_stages(monkeypatch):
    monkeypatch.setattr(workers, "PATIENCE", 0)
    runner = Slow(1, lambda code, index: 1.0)
    shared = Workers(runner, spare_memory=lambda: False)
    with shared.open("later", 0, staged=True) as later, shared.open("earlier", 0, staged=True) as earlier:
        step = partial(shared.step, calls=[Call("search", 0, 0)], deliver=print, check=print, spread=False)
        step(later)
        later.timer.join()
        shared.pause(later)
        assert until(spawn(partial(step, earlier), threading.Event()).done)
    assert runner.ran == [("later", 0), ("earlier", 0)]


@pytest.mark.parametrize(("eager", "second"), [(True, "older"), (False, "newer")])
def test_an_eager_worker_helps_a_program_that_works_before_it_begins_another(eager, second):
    free, held = threading.Event(), threading.Event()

    def score(code, index):
        assert code != "other" or free.wait(20)
        if (code, index) == ("older", 4):
            held.set()
            until(lambda: len(runner.started) > 2)
        return 1.0

    cache = cache_of(runner := Slow(2, score), eager=eager)

    def ask(code, units):
        return spawn(lambda: measure(cache, code, units), threading.Event())

    asked = [ask("other", [0])]
    until(lambda: runner.started)
    asked.append(ask("older", range(12)))
    held.wait(20)
    asked.append(ask("newer", [0]))
    until(lambda: cache.workers.slots.waiting)
    free.set()
    gather(asked)
    assert runner.started[:3] == ["other", "older", second]


def test_a_program_that_hangs_at_once_keeps_one_eager_worker():
    hanging, over = threading.Event(), threading.Event()
    runner = Slow(4, lambda code, _: 1.0 if code != "hangs" else (hanging.set(), over.wait(20), None)[2])
    cache = cache_of(runner, eager=True)
    measure(cache, "timed", range(12))
    hung = spawn(lambda: measure(cache, "hangs", range(12)), threading.Event())
    hanging.wait(20)
    measure(cache, "next", range(12))
    over.set()
    assert len(hung.result()) == runner.started.count("hangs") == 1
