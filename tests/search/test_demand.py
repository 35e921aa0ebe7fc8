"""How many proposals `lag: auto` keeps on their way, on a clock that the test moves."""

from types import SimpleNamespace

import pytest

from evoalloc_core.budget.ledger import Ledger
from evoalloc_core.search import demand, waiting
from evoalloc_core.settings.layers import Layer, resolve


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1.0, monotonic=lambda: clock.now, process_time=lambda: 0.0)
    monkeypatch.setattr(demand, "time", clock)
    monkeypatch.setattr(waiting, "time", clock)
    return clock


def parts(workers, spare=0, **given):
    slots = SimpleNamespace(spare=spare, busy_seconds=0.0)
    settings = resolve([Layer("the test", {"model": "m"} | given)])
    return settings, SimpleNamespace(runner=SimpleNamespace(capacity=workers), slots=slots)


def started(clock, reply, evaluation, workers=8, **given):
    """The sizes of the generations that start at once, after a first proposal that took `reply` seconds."""
    wants, sizes = demand.Demand(*parts(workers, **given)), []
    wants.expect(1, 1, resumed=False)
    clock.now += reply
    wants.proposed(1, 0)
    wants.arrived(1, 0)
    while size := wants.wanted(Ledger(seed_work=1, evaluation_seconds=evaluation)):
        sizes.append(size)
        wants.expect(len(sizes) + 1, size, resumed=False)
    return sizes


def test_what_busy_workers_use_up_during_a_reply_is_on_its_way(clock):
    assert started(clock, 30, 30) == [1] * 12
    assert started(clock, 2, 2) == [4, 4, 4]


def test_where_replies_are_quick_a_proposal_waits_for_an_idle_worker(clock):
    assert started(clock, 5, 3600) == []
    assert started(clock, 5, 3600, spare=3) == [1] * 3


def test_a_queue_at_the_workers_counts_as_supply(clock):
    assert started(clock, 30, 30, spare=-7) == [1] * 5


def test_no_more_are_asked_for_than_the_provider_takes(clock):
    assert started(clock, 30, 0.01, **{"provider.concurrency": 5}) == [1] * 5


def test_candidates_that_wait_for_the_allocator_do_not_pile_up(clock):
    wants, number = demand.Demand(*parts(8, spare=8)), 0
    while number < 100 and wants.wanted(Ledger(seed_work=1, evaluation_seconds=60)):
        wants.expect(number := number + 1, 1, resumed=False)
        wants.proposed(number, 0)
        wants.arrived(number, 0)
    assert number == 2 * (8 + 32)


def test_a_first_reply_that_is_quick_does_not_make_the_others_overdue(clock):
    wants = demand.Demand(*parts(8))
    wants.expect(1, 8, resumed=False)
    for slot in range(7):
        clock.now += 4
        wants.proposed(1, slot)
    assert not wants.wanted(Ledger(seed_work=1, evaluation_seconds=30))


def test_generations_grow_with_a_cluster(clock):
    assert started(clock, 0.5, 1, workers=64)[0] == 64


@pytest.mark.parametrize(("busy", "model", "saved"), [(186, 0, 75), (800, 0, 0), (8, 32 * 46.5, 50)])
def test_the_time_that_auto_would_save_is_what_neither_workers_nor_models_needed(clock, busy, model, saved):
    settings, workers = parts(8)
    waits = waiting.Waiting(settings, workers)
    workers.slots.busy_seconds = busy
    assert waits.within(100, model) == pytest.approx(saved)
