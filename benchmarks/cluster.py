"""Times one search with sleeping evaluations on 1 and on 4 Dask worker processes, and kills a worker.

Each run is compared with a local one. Proposals come from the built-in mutator; the sandbox and the store
are real, and Prefect is left out. A time runs from opening the run to closing it, on a cluster that is up.
"""

import argparse
import sys
import tempfile
import threading
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from evoalloc_core.base.threads import spawn
from storage.store import Store
from tests.dask.clusters import Cluster, until
from tests.support.runs import open_run, play, search_of, write_problem

TARGET = 3.4
INSTANCES = 4
EVALUATOR = """\
import runpy
import time

def instances():
    return list(range({instances}))

def evaluate_instance(program_path, x):
    time.sleep({sleep})
    return -abs(runpy.run_path(program_path)["f"](x) - (3 * x + 7))
"""


def timed(store: Store, problem: Path, run_id: str, *, victims: Cluster | None = None, **settings) -> float:
    began = time.monotonic()
    with open_run(store, problem, run_id, allocator="full", **settings) as session:
        flight = spawn(lambda: session.run(play), threading.Event())
        if victims:
            until(lambda: flight.done() or session.search.evaluations.calls_made > 3 * INSTANCES)
            victims.workers[0].kill()
        flight.result()
    return time.monotonic() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--candidates", type=int, default=48)
    parser.add_argument("--sleep", type=float, default=1.0, help="seconds for each instance")
    parser.add_argument("--lag", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, Cluster(Path(scratch)) as cluster:
        store, evaluator = (
            Store(Path(scratch, "store")),
            EVALUATOR.format(instances=INSTANCES, sleep=options.sleep),
        )
        problem = write_problem(Path(scratch, "problem"), evaluator=evaluator)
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
    sys.exit(not all(same.values()))


if __name__ == "__main__":
    main()
