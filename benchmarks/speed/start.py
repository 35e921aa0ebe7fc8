"""How long the quick commands take, against importing DuckDB."""

import statistics
import subprocess
import sys
import time
from argparse import Namespace, _ArgumentGroup

from benchmarks.speed.figures import ratio, say
from benchmarks.speed.long import long_run
from benchmarks.speed.tools import EVOALLOC, Tools
from benchmarks.speed.tree import reaped_cpu

REFERENCE = "import duckdb"


def add_options(group: _ArgumentGroup) -> None:
    group.add_argument("--start-repeats", type=int, default=15)
    group.add_argument("--start-candidates", type=int, default=80, help="in the store that is queried")


def measure(tools: Tools, options: Namespace) -> None:
    folder, _ = long_run(tools, options.start_candidates)
    commands = {
        REFERENCE: [sys.executable, "-c", REFERENCE],
        "evoalloc --help": [EVOALLOC, "--help"],
        "evoalloc sql": [EVOALLOC, "sql", "select run_id, status, best_score from runs", "--store", "store"],
    }
    timings: dict[str, list[tuple[float, float]]] = {name: [] for name in commands}
    for _ in range(options.start_repeats):
        for name, command in commands.items():  # by turns, so that a change of load hits all alike
            began, cpu = time.perf_counter(), reaped_cpu()
            subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=True)
            timings[name].append((time.perf_counter() - began, reaped_cpu() - cpu))
    medians = {name: [*map(statistics.median, zip(*taken, strict=True))] for name, taken in timings.items()}
    for name, (wall, cpu) in medians.items():
        say(f"{name}: {wall * 1000:.0f} ms, CPU {cpu * 1000:.0f} ms (medians of {options.start_repeats})")
        if name != REFERENCE:
            ratio(f"  over {REFERENCE}", wall, medians[REFERENCE][0], at_most=4)
