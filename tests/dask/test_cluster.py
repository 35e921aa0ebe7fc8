import socket
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from evoalloc_core.base.errors import BadInput, EvoAllocError, Interrupted
from evoalloc_core.base.threads import spawn
from evoalloc_core.evaluation.runner import Call
from evoalloc_core.settings.layers import Layer
from tasks.run.resuming import resume
from tests.dask.clusters import EXECUTING, Cluster
from tests.support.evaluations import evaluate
from tests.support.loops import CASES, write_loop
from tests.support.runs import SEED, open_run, play, rows, run, search_of, write_problem
from tests.support.waiting import until

SEARCH = {"budget": 4, "generation_size": 2}
CALLS = [Call("search", index, 0, index) for index in range(3)]
HANGS_SECOND = "import time; time.sleep(50 * (x == 1)); score = x"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.add(threads=2, gpus=1)
        cluster.add()
        yield cluster


@pytest.fixture
def cluster(shared):
    shared.wait()
    return shared


@pytest.fixture
def dead_address():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"tcp://127.0.0.1:{held.getsockname()[1]}"


def results(runner, code, calls=CALLS, into=None):
    return evaluate(runner, code, calls, into)


def in_background(runner, code):
    found = []
    return spawn(lambda: results(runner, code, into=found), threading.Event()), found


def processes(cluster):
    return [child for w in cluster.living() for child in psutil.Process(w.pid).children(recursive=True)]


def copies(cluster):
    return list(cluster.folder.glob("*/*/evoalloc-*"))


def on_workers(cluster, statement):
    with cluster.client() as client:
        client.run(exec, statement, {})


def test_capacity_follows_threads_resources_and_the_limit(cluster, runner):
    for settings, capacity in [({}, 3), ({"workers": 2}, 2), ({"dask.resources": {"GPU": 1}}, 1)]:
        with runner(cluster.address, **settings) as remote:
            assert [result.score for result in results(remote, "score = x")] == [0, 1, 2]
            until(lambda: remote.capacity == capacity)  # noqa: B023
    until(lambda: not copies(cluster))


def test_workers_contain_a_program(cluster, runner, tmp_path):
    private = tmp_path / "private.txt"
    private.write_text("1")
    on_workers(cluster, "import os; os.environ['OPENAI_API_KEY'] = 'made-up'")
    with runner(cluster.address, **{"evaluation.timeout": 1}) as remote:
        assert results(remote, "import os; score = int('OPENAI_API_KEY' in os.environ)")[0].score == 0
        (refused,) = results(remote, f"score = int(open({str(private)!r}).read())")
        assert "sandbox.read" in refused.feedback
        assert [result.status for result in results(remote, HANGS_SECOND)] == ["ok", "timeout"]


STAGES = """
import pathlib, uuid
process = uuid.uuid4().hex

def evaluate_stage1(path):
    pathlib.Path("built").write_text("5")
    return {"score": 1, "size": 7, "first": process}

def evaluate_stage2(path):
    return {"score": int(pathlib.Path("built").read_text()), "second": process}
"""
FIRST = Call("search", 0, 0, "evaluate_stage1")
SECOND = Call("search", 1, 0, "evaluate_stage2", earlier=(FIRST,))


def test_a_stage_gets_the_metrics_and_files_before_it(cluster, runner):
    with runner(cluster.address, STAGES) as remote:
        (result,) = results(remote, "", [SECOND])
    assert (result.score, result.metrics["size"]) == (5, 7)


def test_a_worker_gets_the_helpers_outside_the_folder(cluster, store, tmp_path):
    folder = write_problem(tmp_path / "pkg" / "task", evaluator="from ..shared import *")
    (tmp_path / "pkg" / "shared.py").write_text(EXECUTING)
    with open_run(store, folder, dask=cluster.address) as session:
        (tmp_path / "pkg").rename(tmp_path / "gone")
        found = results(session.search.evaluations.workers.runner, "score = 2 * x")
    assert [result.score for result in found] == [0, 2, 4]


def test_steps_share_a_process_which_holds_no_thread_between_them(cluster, runner):
    with runner(cluster.address, STAGES) as remote:
        evaluations, found = [remote.open(f"# {n}") for n in range(4)], []  # the cluster has three threads
        for call in (FIRST, SECOND):
            for evaluation in evaluations:
                evaluation.step([call], lambda _, result: found.append(result.metrics))
        assert [each["first"] for each in found[:4]] == [each["second"] for each in found[4:]]
        alive = len(processes(cluster))
        for evaluation in evaluations:
            evaluation.close()
        until(lambda: len(processes(cluster)) == alive - 4)


def test_an_evaluation_whose_worker_is_lost_between_steps_repeats_its_stages(cluster, runner):
    with runner(cluster.address, STAGES) as remote, closing(remote.open("")) as evaluation:
        found = []
        evaluation.step([FIRST], lambda _, result: found.append(result))
        (holder,) = (w for w in cluster.living() if psutil.Process(w.pid).children())
        cluster.replace(holder)
        evaluation.step([SECOND], lambda _, result: found.append(result))
    assert found[1].score == 5
    assert found[1].metrics["first"] != found[0].metrics["first"]


def test_an_evaluator_that_loads_only_on_workers_is_described_there(cluster, runner):
    on_workers(cluster, "import os; os.environ['ON_WORKER'] = '1'")
    evaluator = f"import os\nos.environ['ON_WORKER']\n{EXECUTING}"
    with runner(cluster.address, evaluator, **{"sandbox.env": "ON_WORKER"}) as remote:
        assert remote.describe().instances == (0, 1, 2)
    with runner(cluster.address, evaluator) as remote, pytest.raises(BadInput, match="could not be loaded"):
        remote.describe()


def test_closing_ends_what_is_in_flight(cluster, runner):
    with runner(cluster.address) as remote:
        flight, found = in_background(remote, HANGS_SECOND)
        until(lambda: found)
        assert processes(cluster)
    assert isinstance(flight.exception(30), Interrupted)
    assert not processes(cluster)


def test_workers_clean_up_after_a_run_that_is_killed(cluster, store, tmp_path):
    problem = write_problem(tmp_path / "problem", HANGS_SECOND, EXECUTING)
    script = (
        "import pathlib, sys; from storage.store import Store; from tests.support.runs import run\n"
        "run(Store(pathlib.Path(sys.argv[1])), sys.argv[2], dask=sys.argv[3])"
    )
    command = [sys.executable, "-c", script, store.root, problem, cluster.address]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2]) as driver:
        try:
            until(lambda: len(processes(cluster)) > 1 and copies(cluster))
        finally:
            driver.kill()
    until(lambda: not processes(cluster) and not copies(cluster), 30)


@pytest.mark.parametrize(
    ("target", "value", "settings", "reason"),
    [
        ("importlib.metadata.version", "lambda name: '0.0.1'", {}, "has EvoAlloc 0.0.1"),
        ("importlib.metadata.version", "lambda name: __import__('absent')", {}, "cannot import EvoAlloc"),
        (
            "evoalloc_core.evaluation.sandbox.landlock.version",
            "lambda: 0",
            {"sandbox.required": True},
            "Landlock",
        ),
        ("os.sep", "'/'", {"dask.resources": {"GPU": 2}}, "No worker has GPU=2"),
    ],
)
def test_unusable_workers_are_an_error(cluster, runner, monkeypatch, target, value, settings, reason):
    monkeypatch.setattr("tasks.run.opening.gaps", lambda settings: [])
    on_workers(cluster, f"import sys, unittest.mock as m; sys.patch = m.patch({target!r}, {value})")
    on_workers(cluster, "import sys; sys.patch.start()")
    try:
        with runner(cluster.address, **settings, **{"dask.wait": 2}) as remote:
            error = in_background(remote, "score = 1")[0].exception(30)
        assert isinstance(error, EvoAllocError)
        assert "for 2 s" in str(error)
        assert reason in str(error)
    finally:
        on_workers(cluster, "import sys; sys.patch.stop()")


def test_gaps_on_workers_are_reported(cluster, runner, capsys):
    with runner(cluster.address, **{"sandbox.enabled": False}) as remote:
        results(remote, "score = 1")
    assert "incomplete on Dask workers" in capsys.readouterr().err


def test_a_run_on_a_dead_address_resumes_there_or_here(cluster, store, tmp_path, dead_address):
    problem = write_problem(tmp_path / "problem")
    run(store, problem, "local", **SEARCH)
    for run_id, address in [("there", cluster.address), ("here", "")]:
        with pytest.raises(EvoAllocError, match="No Dask scheduler answered") as caught:
            run(store, problem, run_id, dask=dead_address, **SEARCH, **{"dask.wait": 0.3})
        assert not isinstance(caught.value, BadInput)
        assert rows(store, "select status from runs", run_id) == [{"status": "failed"}]
        with resume(store, run_id, [Layer("--dask", {"dask": address, "dask.wait": 60})]) as session:
            session.run(play)
        assert search_of(store, run_id) == search_of(store, "local")


def test_a_port_that_accepts_and_stays_silent_is_no_scheduler(runner, monkeypatch):
    monkeypatch.setattr("evoalloc_core.evaluation.dask.membership.GREETING_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with runner(address, **{"dask.wait": 0.2}) as remote, pytest.raises(EvoAllocError, match="answered"):
            results(remote, "score = x")


def test_the_search_survives_a_killed_worker(cluster, store, tmp_path):
    problem = write_problem(tmp_path / "problem")
    run(store, problem, "local", **SEARCH)
    with open_run(store, problem, dask=cluster.address, workers=3, **SEARCH) as session:
        flight = spawn(lambda: session.run(play), threading.Event())
        until(lambda: session.search.evaluations.calls_made > 12)
        cluster.replace(cluster.living()[0])
        flight.result(120)
    assert search_of(store, "r") == search_of(store, "local")


def test_a_program_that_kills_workers_is_an_error_and_a_lost_scheduler_is_ours(runner, tmp_path):
    def evaluating():
        return next(
            (w for w in own.living() if len(psutil.Process(w.pid).children(recursive=True)) > 1), None
        )

    with Cluster(tmp_path) as own:
        with (
            runner(own.address, **{"dask.wait": 0.5}) as remote,
            pytest.raises(EvoAllocError, match="no workers"),
        ):
            results(remote, "score = 1")
        with runner(own.address) as remote:
            flight, found = in_background(remote, HANGS_SECOND)
            own.add(4)
            until(lambda: found)
            for _ in range(3):
                victim = until(evaluating)
                victim.kill()
                victim.wait()
            assert [result.status for result in flight.result(30)] == ["ok", "error"]
            assert "3 workers in a row died" in found[1].feedback

            flight, found = in_background(remote, HANGS_SECOND)
            until(lambda: found)
            own.scheduler.kill()
            assert "was lost" in str(flight.exception(30))
        until(lambda: not own.living() or not evaluating(), 30)


def test_what_cannot_run_on_a_cluster_is_refused(runner, dead_address, monkeypatch):
    with pytest.raises(BadInput, match="solver model"):
        runner(dead_address, model="openai/none", **{"solver.enabled": True})
    with pytest.raises(BadInput, match="scheduler's address"):
        runner("no address")
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(BadInput, match=r"pip install .*\[dask\]"):
        runner(dead_address)


def test_steps_stay_in_one_process_on_a_worker(store, tmp_path, cluster):
    problem, settings, begun = write_loop(tmp_path, "progress")
    found = run(store, problem, "there", dask=cluster.address, budget=3, **settings)
    assert len(begun()) == round(CASES * (found["work"] + 2)) and found["candidates"] > found["work"] + 1
    run(store, problem, "here", budget=3, **settings)
    assert search_of(store, "there") == search_of(store, "here")


def test_the_worker_that_evaluated_the_seed_keeps_its_build_cache(cluster, runner):
    evaluator = """
        import pathlib
        def evaluate(path):
            cache = pathlib.Path.home() / ".cache/go-build"
            cache.mkdir(parents=True, exist_ok=True)
            (cache / str(len(list(cache.iterdir())))).touch()
            return len(list(cache.iterdir()))
    """
    with runner(cluster.address, evaluator, **{"dask.resources": {"GPU": 1}}) as remote:
        assert results(remote, SEED, CALLS[:1])[0].score == 1
        until(lambda: list(cluster.folder.glob("*/*/evoalloc-*/build-cache")))
        assert [results(remote, "", CALLS[:1])[0].score for _ in range(2)] == [2, 2]
