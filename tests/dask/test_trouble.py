"""A worker's full disk or passing error costs that worker a pause, and a candidate nothing."""

import errno
import os
import subprocess
import threading
from concurrent.futures import wait
from contextlib import closing
from pathlib import Path

import pytest
from distributed import get_worker
from distributed.comm.core import CommClosedError
from distributed.core import PooledRPCCall

from evoalloc_core.base.errors import BadInput, EvoAllocError
from evoalloc_core.base.threads import spawn
from evoalloc_core.evaluation.dask import health, membership, shortage, worker
from evoalloc_core.evaluation.dask.health import Health, Notices
from evoalloc_core.evaluation.dask.pool import Placement
from evoalloc_core.evaluation.forkserver import ForkServer
from evoalloc_core.evaluation.local import LocalEvaluation
from evoalloc_core.evaluation.runner import Call, UnitResult
from evoalloc_core.settings.layers import Layer
from tasks.run.resuming import resume
from tests.dask.clusters import Cluster
from tests.dask.simulated import cluster_in_this_process
from tests.support.evaluations import evaluate
from tests.support.runs import open_run, play, rows, run, search_of, write_problem
from tests.support.waiting import until

CALLS = [Call("search", index, 0, index) for index in range(3)]
SEARCH = {"budget": 3, "generation_size": 2, "evaluation.noisy": False, "max_candidates": 4}
MB = 2**20


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(health, "FIRST_PAUSE", 0.05)
    monkeypatch.setattr(health, "LONGEST_PAUSE", 0.2)
    monkeypatch.setattr(membership, "POLL_SECONDS", 0.05)


def os_error(number):
    return OSError(number, os.strerror(number))


def fail(monkeypatch, owner, name, error, when):
    real = getattr(owner, name)

    def failing(*arguments, **options):
        if when(*arguments):
            raise error
        return real(*arguments, **options)

    monkeypatch.setattr(owner, name, failing)


def scores(remote, code="score = x"):
    return [result.score for result in evaluate(remote, code, CALLS)]


@pytest.mark.parametrize(
    ("owner", "name", "error"),
    [
        (ForkServer, "_spawn", os_error(errno.EAGAIN)),
        (LocalEvaluation, "step", os_error(errno.EMFILE)),
        (worker, "sync", CommClosedError("Stream is closed")),
    ],
)
def test_a_failing_worker_is_paused_and_returns(pair, runner, monkeypatch, capsys, owner, name, error):
    failures, mended = [], threading.Event()

    def on_one_worker(*_):
        if failing := get_worker().address == sick.address and not mended.is_set():
            failures.append(error)
        return failing

    with runner(pair) as remote:
        until(lambda: remote.capacity == 2)
        sick = remote.members.usable[0]
        fail(monkeypatch, owner, name, error, on_one_worker)
        with closing(remote.open("score = x")) as beside:  # so that the other worker is the more loaded
            beside.step(CALLS[:1], lambda *_: None)
            while len(failures) < 3:
                assert scores(remote) == [0, 1, 2]
            mended.set()
            until(lambda: scores(remote) and not sick.health.trouble)
    paused, back = capsys.readouterr().err.splitlines()[-2:]
    assert f"{sick.address} is paused" in paused and str(error) in paused
    assert back == f"The Dask worker {sick.address} is back in service."


def test_a_worker_with_no_room_for_the_problem_gets_it_later(pair, runner, monkeypatch, capsys):
    tries = iter(range(3))
    fail(monkeypatch, worker, "unpack", os_error(errno.ENOSPC), lambda *_: next(tries, None) is not None)
    with runner(pair) as remote:
        assert scores(remote) == [0, 1, 2]
        until(lambda: remote.capacity == 2)
    said = capsys.readouterr().err
    assert said.count("No space left on device") == said.count("back in service") == 2


@pytest.mark.parametrize("request_name", ["queue_put", "queue_get", "ncores"])
def test_a_dropped_connection_loses_nothing(pair, runner, monkeypatch, request_name):
    real, dropped = PooledRPCCall.__getattr__, []

    async def drop(**_):
        dropped.append(request_name)
        raise CommClosedError

    with runner(pair) as remote, closing(remote.open("score = x")) as evaluation:
        found = []
        evaluation.step(CALLS[:1], lambda _, result: found.append(result.score))
        monkeypatch.setattr(
            PooledRPCCall,
            "__getattr__",
            lambda rpc, name: drop if name == request_name and not dropped else real(rpc, name),
        )
        until(lambda: evaluation.step(CALLS[1:2], lambda *_: None) or dropped)
        evaluation.step(CALLS[1:], lambda _, result: found.append(result.score))
    assert found == [0, 1, 2]


def test_an_evaluator_that_is_refused_a_process_once_is_tried_again(pair, runner, tmp_path):
    (marks := tmp_path / "marks").mkdir()
    refusal = "raise OSError(errno.EAGAIN, os.strerror(errno.EAGAIN))"
    once = f"import errno, os\nscore = x\nif not os.listdir('{marks}'): os.mkdir('{marks}/1'); {refusal}"
    with runner(pair, **{"sandbox.write": [str(marks)]}) as remote:
        assert scores(remote, once) == [0, 1, 2]
        (always,) = evaluate(remote, f"import errno, os\n{refusal}", CALLS)
        assert always.status == "error" and "BlockingIOError" in always.feedback
        until(lambda: remote.capacity == 2)


def test_a_program_is_not_blamed_for_one_workers_shortage_while_the_other_is_busy(pair, runner, monkeypatch):
    real, refusal = LocalEvaluation.step, UnitResult("error", feedback=str(os_error(errno.EAGAIN)))

    def step(evaluation, calls, deliver):
        if get_worker().address == sound.address:
            return real(evaluation, calls, deliver)
        return deliver(calls[0], refusal)

    with runner(pair) as remote:
        until(lambda: remote.capacity == 2)
        monkeypatch.setattr(LocalEvaluation, "step", step)
        with remote.pool.thread_for(Placement()) as sound:
            (sick,) = set(remote.members.usable) - {sound}
            waiting = spawn(lambda: scores(remote), threading.Event())
            until(lambda: waiting.done() or (sick.health.trouble and sick in remote.members.usable))
            wait([waiting], 0.2)
        assert waiting.result(60) == [0, 1, 2]


@pytest.mark.parametrize("number", [errno.EAGAIN, errno.EDQUOT])
def test_a_program_is_not_blamed_for_a_shortage_on_every_worker(pair, runner, monkeypatch, number):
    real, refusals = LocalEvaluation.step, [UnitResult("error", feedback=str(os_error(number)))] * 5

    def step(evaluation, calls, deliver):
        return deliver(calls[0], refusals.pop()) if refusals else real(evaluation, calls, deliver)

    monkeypatch.setattr(LocalEvaluation, "step", step)
    monkeypatch.setattr(shortage, "_room", lambda: 2**40)
    with runner(pair) as remote:
        assert scores(remote) == [0, 1, 2]


def test_a_shortage_that_lasts_on_every_worker_stops_the_run(runner, monkeypatch, tmp_path):
    def step(_, calls, deliver):
        threading.Event().wait(0.3)  # longer than a pause
        deliver(calls[0], UnitResult("error", feedback=str(os_error(errno.EMFILE))))

    monkeypatch.setattr(LocalEvaluation, "step", step)
    with cluster_in_this_process(3, tmp_path) as address, runner(address, **{"dask.wait": 2}) as remote:
        until(lambda: remote.capacity == 3)
        with pytest.raises(EvoAllocError, match=r"Even the seed fails there.*Too many open files"):
            spawn(lambda: scores(remote), threading.Event()).result(60)


def test_if_all_workers_stay_broken_the_run_stops_and_resumes(pair, store, tmp_path, monkeypatch):
    problem = write_problem(tmp_path / "problem")
    run(store, problem, "local", **SEARCH)
    with (
        monkeypatch.context() as patch,
        pytest.raises(EvoAllocError, match=r"no usable worker.*disk ran out.*evoalloc resume") as caught,
        open_run(store, problem, dask=pair, **SEARCH, **{"dask.wait": 2}) as session,
    ):
        patch.setattr(shortage, "_room", lambda: 0 if session.search.evaluations.calls_made > 14 else 2**40)
        session.run(play)
    assert not isinstance(caught.value, BadInput)
    assert rows(store, "select status from runs", "r") == [{"status": "failed"}]
    with resume(store, "r", [Layer("the test", {"dask.wait": 60})]) as session:
        session.run(play)
    assert search_of(store, "r") == search_of(store, "local")


def test_workers_that_fail_slowly_and_in_turn_stop_the_run_too(pair, runner, monkeypatch):
    monkeypatch.setattr(health, "LONGEST_PAUSE", 0.05)
    fail(
        monkeypatch, LocalEvaluation, "step", os_error(errno.EIO), lambda *_: not threading.Event().wait(0.3)
    )
    with runner(pair, **{"dask.wait": 2}) as remote, pytest.raises(EvoAllocError, match="Input/output error"):
        scores(remote)


@pytest.mark.parametrize(("room", "suspected"), [(2000, True), (480, True), (100, False), (1, False)])
def test_a_program_is_suspected_only_if_it_had_the_room_that_others_had(monkeypatch, room, suspected):
    class Giving:
        def __init__(self, result):
            self.step = lambda calls, deliver: deliver(calls[0], result)

    guard = shortage.ShortageGuard(1000 * MB)
    monkeypatch.setattr(shortage, "_room", lambda: 500 * MB)
    guard.step(Giving(UnitResult("ok", 1.0)), CALLS, lambda *_: None)
    monkeypatch.setattr(shortage, "_room", lambda: room * MB)
    with pytest.raises(EvoAllocError, match="disk ran out") as caught:
        guard.step(Giving(UnitResult("error", feedback=str(os_error(errno.ENOSPC)))), CALLS, pytest.fail)
    assert isinstance(caught.value, shortage.Shortage) == suspected


def test_pauses_double_up_to_a_limit_and_are_forgotten(monkeypatch):
    monkeypatch.undo()
    now, state, pauses = 100.0, Health(), []
    monkeypatch.setattr(health, "time", type("Clock", (), {"monotonic": lambda: now}))
    for _ in range(7):
        state.fail("Full.")
        state.fail("Full on another thread.")
        assert state.is_paused
        pauses.append(state.pause)
        now += state.pause
        assert not state.is_paused
    assert pauses == [1, 2, 4, 8, 16, 30, 30]
    state, now = state.recovered(), now + 61
    state.fail("Full.")
    assert state.pause == 1


def test_a_worker_that_fails_again_is_named_again_only_for_a_new_cause():
    notices = Notices((said := []).append)
    for trouble in ("Full.", "Full.", "No fork."):
        notices.paused("W", trouble)
        notices.recovered("W", at_fault=True)
    assert [text.split()[-1] for text in said] == ["Full.", "service.", "fork.", "service."]


def test_only_the_first_few_workers_are_named():
    notices = Notices((said := []).append)
    for number in [*range(100)] * 2:
        notices.paused(f"tcp://127.0.0.1:{number}", "Full.")
    assert len(said) == health.MOST_NAMED + 1


def on_a_small_disk(folder):
    """A command that runs another with 64 MB for its temporary folder, in a mount namespace of its own."""
    script = 'mount -t tmpfs -o size=64m small "$0" && TMPDIR="$0" exec "$@"'
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", script, str(folder)]


def test_disks_that_are_really_full(runner, tmp_path, capsys):
    (small := tmp_path / "small").mkdir()
    if subprocess.run(["env", *on_a_small_disk(small), "true"], capture_output=True).returncode:
        pytest.skip("no filesystem can be mounted here")
    writes = "open('data', 'wb').write(bytes({} * 2**20)); score = x".format
    with Cluster(tmp_path) as cluster:
        cluster.add(2, under=on_a_small_disk(small))
        with runner(cluster.address) as remote:
            until(lambda: remote.capacity == 2)
            assert scores(remote, writes(30)) == [0, 1, 2]

            (greedy,) = evaluate(remote, writes(100), CALLS)
            assert greedy.status == "error" and "filled a worker's disk" in greedy.feedback

            ballast = [Path(f"/proc/{each.pid}/root{small}/ballast") for each in cluster.workers]
            ballast[0].write_bytes(bytes(40 * MB))  # too little room for this program
            with pytest.raises(OSError, match="No space"):
                ballast[1].write_bytes(bytes(100 * MB))  # and none at all
            waiting = spawn(lambda: scores(remote, writes(30)), threading.Event())
            until(
                lambda: all(w.health.pause == health.LONGEST_PAUSE for w in remote.members._workers.values())
            )
            ballast[1].unlink()
            assert waiting.result(60) == [0, 1, 2]
    assert (
        capsys.readouterr().err.count("is paused, and will be tried again. Its disk ran out of space.") == 2
    )
