"""What a Dask cluster gives, and where that ends. Prefect is left out, and all listens on 127.0.0.1.

step: the time and CPU of a step on one real worker, against those of a Dask task that does nothing.
scale: searches on 64 to 256 simulated workers. They are real Dask workers, 64 to a process, whose evaluations
    only sleep. The scheduler, the search and the store are real, and the built-in mutator proposes.
speedup: one search on 1 and on 4 real workers, and with one killed. It takes 7 minutes, so is not a default.
"""

import argparse
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import count, pairwise
from pathlib import Path
from typing import NamedTuple

import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))

from evoalloc_core.base.errors import Interrupted
from evoalloc_core.base.threads import fan_out, spawn
from evoalloc_core.budget.meter import Meter
from evoalloc_core.evaluation.runner import Call
from storage.store import Store
from tests.dask.clusters import Cluster
from tests.support.runs import SEED, open_run, play, search_of, write_problem
from tests.support.waiting import until

TARGET = 3.4
SLEEPING = """\
import runpy
import time

def instances():
    return list(range(4))

def evaluate_instance(program_path, x):
    time.sleep({sleep})
    return -abs(runpy.run_path(program_path)["f"](x) - (3 * x + 7))
"""
SIMULATED = "instances = lambda: [{seconds}] * {instances}\nevaluate_instance = lambda path, seconds: 0\n"
SLEEPERS = f"""
import asyncio, sys
sys.path.insert(0, {sys.path[0]!r})
from tests.dask.simulated import host_sleepers
asyncio.run(host_sleepers(*sys.argv[1:]))
"""
TO_A_PROCESS = 64
WARM_UP_SECONDS = 3.0
_run_ids = (f"run{number}" for number in count())


class Load(NamedTuple):
    workers: int
    seconds: float
    """The mean of an evaluator call, which varies by half."""
    instances: int
    settings: dict[str, object]
    """With none there is no search: each worker is sent one call after another, each as a step."""


def loads(workers: int, *, smallest: bool, largest: bool) -> Iterator[Load]:
    """Each size gets searches that should fill it. The largest also gets more calls than can be served."""
    filling = {"allocator": "full", "generation_size": min(workers, 256), "lag": 2}
    if smallest:
        yield Load(workers, 1, 2, {"allocator": "full"})
        yield Load(workers, 0.25, 8, {"allocator": "learned", "lag": "auto"})
    if smallest or largest:
        yield Load(workers, 1, 2, filling)
    yield Load(workers, 1, 2, {"allocator": "full", "lag": "auto"})
    if largest:
        yield Load(workers, 0.02, 50, filling)
        yield Load(workers, 0.02, 1, {})


def cpu_seconds(*pids: int | None) -> float:
    return sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids)


def step(folder: Path, options: argparse.Namespace) -> None:
    def measure(name: str, work: Callable[[], object], times: int = 300) -> float:
        work()
        pids, began = (None, cluster.scheduler.pid, cluster.workers[0].pid), time.monotonic()
        before = list(map(cpu_seconds, pids))
        for _ in range(times):
            work()
        spent = [time.monotonic() - began, *(cpu_seconds(p) - b for p, b in zip(pids, before, strict=True))]
        print(f"| {name} | {' | '.join(f'{1000 * seconds / times:.1f}' for seconds in spent)} |")
        return spent[0]

    problem = write_problem(folder / "problem", evaluator=SIMULATED.format(seconds=0, instances=2))
    with Cluster(folder) as cluster, cluster.client() as client:
        cluster.add()
        cluster.wait()
        print("| ms | wall | our CPU | the scheduler's | the worker's |\n" + "| --- " * 5 + "|")
        task = measure("a Dask task", lambda: client.submit(int, pure=False).result())
        with (
            open_run(Store(folder / "store"), problem, dask=cluster.address) as session,
            closing(session.search.evaluations.workers.runner.open(SEED)) as evaluation,
        ):
            ours = measure("a step", lambda: evaluation.step([Call("search", 0, 0, 0)], lambda *_: None))
    print(f"\nA step takes {ours / task:.2f} times as long as a task.\n")


def scale(folder: Path, options: argparse.Namespace) -> None:
    columns = "workers | search | calls of | busy | calls a second | our CPU a call | the scheduler's"
    print(f"| {columns} | cores: ours, scheduler, workers |\n" + "| --- " * 8 + "|")
    with Cluster(folder) as cluster, cluster.client() as client:
        for before, size in pairwise(sizes := [0, *sorted(set(options.workers))]):
            for first in range(before, size, TO_A_PROCESS):
                more = min(TO_A_PROCESS, size - first)
                cluster.workers.append(cluster.spawn(SLEEPERS, cluster.address, more, folder))
            client.wait_for_workers(size, timeout=300)
            for load in loads(size, smallest=not before, largest=size == sizes[-1]):
                print(under_load(cluster, load, options.window), flush=True)
    print()


def under_load(cluster: Cluster, load: Load, window: float) -> str:
    """A row of figures from a stretch of a search, which starts once all workers have the problem."""

    def totals() -> list[float]:
        processes = [None], [cluster.scheduler.pid], [worker.pid for worker in cluster.workers]
        return [time.monotonic(), len(spans), *(cpu_seconds(*pids) for pids in processes)]

    def note(seconds: float) -> None:
        spans.append(((now := time.monotonic()) - seconds, now))
        Meter.charge_worker(search.meter, seconds)

    def keep_stepping(_: int) -> None:
        with closing(search.evaluations.workers.runner.open(SEED)) as evaluation:
            while not halted.is_set():
                evaluation.step([Call("search", 0, 0, load.seconds)], lambda _, result: note(result.seconds))
        raise Interrupted

    spans: list[tuple[float, float]] = []
    run_id, endless = next(_run_ids), {"budget": 10**6, "evaluation.noisy": False}
    problem = write_problem(cluster.folder / run_id, evaluator=SIMULATED.format(**load._asdict()))
    settings = endless | load.settings | {"dask": cluster.address, "workers": None}
    with open_run(Store(cluster.folder / "store"), problem, run_id, **settings) as session:
        search, halted = session.search, session.search.meter.halted
        search.meter.charge_worker = note  # it is told of each result as that arrives
        until(lambda: search.evaluations.workers.runner.capacity >= load.workers, 300)
        if load.settings:
            flight = spawn(lambda: session.run(play), threading.Event())
            until(lambda: flight.done() or search.latest.generation >= 0, 300)
        else:
            flight = spawn(lambda: fan_out(keep_stepping, range(load.workers), halted), halted)
        time.sleep(WARM_UP_SECONDS)
        before = totals()
        time.sleep(window)
        seconds, calls, *cpu = (now - then for now, then in zip(totals(), before, strict=True))
        halted.set()
        if not isinstance(flight.exception(), Interrupted):
            sys.exit(f"The search ended too soon: {flight.result()}")
    busy = sum(max(0, min(end, before[0] + seconds) - max(start, before[0])) for start, end in spans)
    named = ", ".join(f"{name} {value}" for name, value in load.settings.items())
    cells = (
        load.workers,
        named.removeprefix("allocator ") or "none: steps alone",
        f"{load.instances} x {load.seconds:g} s",
        f"{busy / seconds / load.workers:.0%}",
        f"{calls / seconds:.0f}",
        *(f"{1000 * each / max(calls, 1):.1f} ms" for each in cpu[:2]),
        ", ".join(f"{each / seconds:.2f}" for each in cpu),
    )
    return f"| {' | '.join(map(str, cells))} |"


def timed(store: Store, problem: Path, run_id: str, *, victims: Cluster | None = None, **settings) -> float:
    began = time.monotonic()
    with open_run(store, problem, run_id, allocator="full", **settings) as session:
        flight = spawn(lambda: session.run(play), threading.Event())
        if victims:
            until(lambda: flight.done() or session.search.evaluations.calls_made > 12)
            victims.workers[0].kill()
        flight.result()
    return time.monotonic() - began


def speedup(folder: Path, options: argparse.Namespace) -> None:
    """A time runs from opening the run to closing it, on a cluster that is up."""
    with Cluster(folder) as cluster:
        store = Store(folder / "store")
        problem = write_problem(folder / "problem", evaluator=SLEEPING.format(sleep=options.sleep))
        search = {"budget": options.candidates, "lag": options.lag, "evaluation.noisy": False}
        remote = search | {"dask": cluster.address, "workers": None}
        seconds = {"local": timed(store, problem, "local", workers=8, **search)}
        for run_id, more in (("one", 1), ("four", 3)):
            cluster.add(more)
            cluster.wait()
            seconds[run_id] = timed(store, problem, run_id, **remote)
        seconds["killed"] = timed(store, problem, "killed", victims=cluster, **remote)
        same = {run_id: search_of(store, run_id) == search_of(store, "local") for run_id in seconds}
    print("| run | seconds | same search as local |\n| --- | --- | --- |")
    names = ("local, 8 workers", "1 Dask worker", "4 Dask workers", "4 Dask workers, one killed")
    for name, run_id in zip(names, seconds, strict=True):
        print(f"| {name} | {seconds[run_id]:.1f} | {'yes' if same[run_id] else 'NO'} |")
    print(f"\n4 workers are {seconds['one'] / seconds['four']:.2f} times as fast as 1 (target: {TARGET}).")
    if not all(same.values()):
        sys.exit(1)


def main() -> None:
    parts = {"step": step, "scale": scale, "speedup": speedup}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["step", "scale"], help="default: step scale")
    parser.add_argument("--workers", type=int, nargs="+", default=[64, 128, 256], help="scale: the sizes")
    parser.add_argument("--window", type=float, default=5.0, help="scale: seconds measured of each search")
    parser.add_argument("--candidates", type=int, default=48, help="speedup")
    parser.add_argument("--sleep", type=float, default=1.0, help="speedup: seconds for each instance")
    parser.add_argument("--lag", type=int, default=0, help="speedup")
    options = parser.parse_args()
    if unknown := set(options.parts) - parts.keys():
        parser.error(f"there is no part {unknown.pop()}: choose from {', '.join(parts)}")
    for name in options.parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch), options)


if __name__ == "__main__":
    main()
