"""The rounds of one timed evaluation, and the cores that they run on."""

import os
from itertools import count

import pytest

from evoalloc_core.base.errors import Interrupted
from evoalloc_core.evaluation import cores
from evoalloc_core.evaluation.cores import Cores, physical_cores
from evoalloc_core.evaluation.runner import Call
from tests.support.evaluations import evaluate
from tests.timing.machine import Machine

ROUNDS = [Call("search", 0, repeat, rival="B") for repeat in range(4)]


def order(machine):
    return "".join(code for code, _ in machine.log)


def test_both_warm_up_and_then_take_turns_to_go_first():
    clock = count(1)
    machine = Machine(lambda code, call: float(next(clock)))
    results = evaluate(machine, "A", ROUNDS)
    assert order(machine) == "BA" + "BA" + "AB" + "BA" + "AB"
    assert [(each.score, each.reference) for each in results] == [(4, 3), (5, 6), (8, 7), (9, 10)]
    assert [(each.seconds, each.setup_seconds) for each in results[:2]] == [(7, 3), (11, 0)]


def test_each_instance_alternates_and_has_a_cutoff_from_the_rivals_time_on_it():
    machine = Machine(lambda code, call: 10.0**call.index)
    evaluate(
        machine, "A", [Call("search", index, repeat, rival="B") for repeat in (0, 1) for index in (0, 1)]
    )
    assert order(machine) == "BA" + "BABA" + "ABAB"
    assert [call.cutoff for code, call in machine.log if code == "A"] == [8, 8, 53, 8, 53]
    assert {call.cutoff for code, call in machine.log if code == "B"} == {None}


def test_a_rival_that_fails_once_is_started_and_warmed_again():
    clock = count(1)
    machine = Machine(lambda code, call: None if (now := next(clock)) == 3 else float(now))
    results = evaluate(machine, "A", ROUNDS[:2])
    assert order(machine) == "BA" + "BBBA" + "AB"
    assert [(each.score, each.reference, each.unpaired) for each in results] == [(6, 5, ""), (7, 8, "")]


def test_a_rival_that_keeps_failing_is_never_charged_to_the_program():
    machine = Machine(lambda code, call: 1.0 if code == "A" else None)
    results = evaluate(machine, "A", ROUNDS)
    assert [(each.status, each.reference, each.unpaired) for each in results] == [
        ("ok", None, "It broke.")
    ] * 4
    assert order(machine).count("B") == 3


@pytest.mark.parametrize("time", [0.0, -1.5])
def test_a_time_must_be_above_zero(time):
    (result,) = evaluate(Machine(lambda code, call: time if code == "A" else 1.0), "A", ROUNDS)
    assert result.status == "invalid"
    assert f"The score is {time:g}, and evaluation.timing needs a time or a rate above 0" in result.feedback


def test_workers_divide_the_cores_and_another_run_must_wait_for_them():
    machine = [(0, 4), (1, 5), (2, 6), (3, 7)]
    ours, theirs = Cores(machine, 2, lambda: False), Cores(machine, 9, lambda: True)
    assert (ours.workers, theirs.workers) == (2, 4)
    with ours.take() as first, ours.take() as second:
        assert (first, second) == ((0, 4, 1, 5), (2, 6, 3, 7))
        with pytest.raises(Interrupted), theirs.take():
            pass
    with ours.take(second) as again, theirs.take() as other:
        assert (again, other) == (second, (0, 4))


def test_the_processors_of_one_core_count_as_one(tmp_path, monkeypatch):
    for processor in range(4):
        (tmp_path / str(processor)).write_text(f"{processor % 2},{processor % 2 + 2}\n")
    monkeypatch.setattr(cores, "_TOPOLOGY", str(tmp_path / "{}"))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2, 8}, raising=False)
    assert physical_cores() == [(0, 2), (1,), (8,)]
