"""How long the quick commands take, how soon a run is at work, and how soon after that it exits."""

import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from argparse import Namespace, _ArgumentGroup
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.speed.figures import ratio, say
from benchmarks.speed.long import long_run
from benchmarks.speed.model import program
from benchmarks.speed.tools import EVOALLOC, Tools, logged
from benchmarks.speed.tree import Usage, reaped_cpu
from tests.support.model_server import ModelServer, Raw, Received, completion

REFERENCE = "import duckdb"
PREFECT = "from prefect import flow"
SECONDS = 2
"""Of the model, and the median of an evaluation."""


class Times(NamedTuple):
    """The first three are seconds since the command."""

    seed: float
    request: float
    proposal: float
    exit: float
    """Seconds since the last evaluation ended."""
    cpu: float


def add_options(group: _ArgumentGroup) -> None:
    group.add_argument("--start-repeats", type=int, default=15, help="of each quick command")
    group.add_argument("--start-candidates", type=int, default=80, help="in the store that is queried")
    group.add_argument("--start-runs", type=int, default=3, help="of each kind")
    group.add_argument("--start-proposals", type=int, default=48, help="in a run with a model")


def measure(tools: Tools, options: Namespace) -> None:
    if options.start_repeats:
        _quick_commands(tools, options)
    if options.start_runs:
        _runs(tools, options.start_runs, options.start_proposals)


def _runs(tools: Tools, repeats: int, proposals: int) -> None:
    """A first run has a new PREFECT_HOME, and a second has the one that the first left."""
    tools.folder.mkdir(parents=True, exist_ok=True)
    imports, times, short = list[float](), dict[str, list[Times]](), dict[str, list[Usage]]()
    for _ in range(repeats):
        began = time.perf_counter()
        subprocess.run([sys.executable, "-c", PREFECT], env={"PREFECT_HOME": _new_home(tools)}, check=True)
        imports.append(time.perf_counter() - began)
        with_model, without = (replace(tools, prefect_home=_new_home(tools)) for _ in range(2))
        for name in ("first run", "second run"):
            times.setdefault(name, []).append(_timed(tools, partial(_evoalloc, with_model, proposals)))
            usage = without.command(tools.numbered("short", 0), "run", "./problem", "--max-candidates", 8)
            short.setdefault(name, []).append(usage)
        if tools.openevolve_venv:
            times.setdefault("OpenEvolve", []).append(_timed(tools, partial(_openevolve, tools, proposals)))
    reference = statistics.median(imports)
    say(f"{PREFECT}: {reference:.2f} s. All are medians of {repeats}. The model takes {SECONDS} s.")
    medians = {name: Times(*map(statistics.median, zip(*each, strict=True))) for name, each in times.items()}
    for name, median in medians.items():
        say(
            f"{name}: the seed's evaluation after {median.seed:.2f} s, "
            f"the first request {median.request:.2f}, a proposal's evaluation {median.proposal:.2f}; "
            f"exit {median.exit:.2f} s after the last; CPU {median.cpu:.1f} s"
        )
        if name in short:
            ratio("  the seed's evaluation, over the import", median.seed, reference, at_most=2)
    ratio("CPU of a second run, over a first's", *(medians[n].cpu for n in reversed(short)), at_most=1)
    first, second = (
        statistics.median(usage.ended - usage.began for usage in each) for each in short.values()
    )
    say(f"8 instant candidates, no model, command to exit: {first:.1f} s at first, then {second:.1f} s")
    ratio("  the second over the first", second, first, at_most=1)


def _new_home(tools: Tools) -> Path:
    return Path(tempfile.mkdtemp(prefix="prefect-", dir=tools.folder))


def _timed(tools: Tools, run: Callable[[Path, str], Usage]) -> Times:
    """`run` is given a working folder and the model's address."""
    numbers, asked = itertools.count(1), list[float]()

    def script(request: Received) -> Raw:
        asked.append(time.time())
        return Raw(body=completion(f"```python\n{program(next(numbers))}```"), delay=SECONDS)

    with ModelServer(script) as model:
        usage = run(folder := tools.numbered("start", SECONDS), model.url)
    evaluations = logged(folder)
    moments = evaluations[0].began, asked[0], min(each.began for each in evaluations if each.number)
    seed, request, proposal = (moment - usage.began for moment in moments)
    return Times(seed, request, proposal, usage.ended - max(each.ended for each in evaluations), usage.cpu)


def _evoalloc(tools: Tools, proposals: int, folder: Path, url: str) -> Usage:
    return tools.command(
        folder,
        *("run", "./problem", "--allocator", "full", "--seed", 1, "--max-candidates", proposals),
        *("--model", "openai/scripted", "--api-base", url, "--set", "search.operators={rewrite: 1}"),
        *("--workers", 8, "--lag", "auto"),
    )


def _openevolve(tools: Tools, proposals: int, folder: Path, url: str) -> Usage:
    evaluator = {"parallel_evaluations": 24, "cascade_evaluation": False}
    return tools.openevolve_command(folder, url, {"max_iterations": proposals, "evaluator": evaluator})


def _quick_commands(tools: Tools, options: Namespace) -> None:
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
