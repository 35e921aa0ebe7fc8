"""Whether a long run with `learned` and the built-in mutator slows down, swells, or is slow to resume."""

from argparse import Namespace, _ArgumentGroup
from functools import cache
from pathlib import Path

from benchmarks.speed.figures import ratio, say
from benchmarks.speed.tools import RUN_ID, Tools, logged
from benchmarks.speed.tree import Usage
from storage.query import select
from storage.store import Store

RESUMED_CANDIDATES = 40
_COMMITS = """
    SELECT candidates, epoch(created_at), work FROM progress JOIN generations USING (run_id, generation)
    ORDER BY generation
"""


def add_options(group: _ArgumentGroup) -> None:
    group.add_argument("--long-candidates", type=int, default=10_000)


@cache
def long_run(tools: Tools, size: int) -> tuple[Path, Usage]:
    """The folder of a finished run, and what the run used."""
    folder = tools.curve("long")
    flags = ["--allocator", "learned", "--seed", 1, "--run-id", RUN_ID, "--max-candidates", size]
    return folder, tools.command(folder, "run", "./problem", *flags, memory=True)


def measure(tools: Tools, options: Namespace) -> None:
    folder, usage = long_run(tools, options.long_candidates)
    commits = select(Store(folder / "store"), _COMMITS).rows
    size = commits[-1][0]
    say(f"{size} of {options.long_candidates} candidates in {usage.ended - usage.began:.0f} s")
    tenth = max(1, (len(commits) - 1) // 10)
    costs = []
    for name, first, last in (
        ("first", commits[0], commits[tenth]),
        ("last", commits[-1 - tenth], commits[-1]),
    ):
        candidates, _, work = (after - before for before, after in zip(first, last, strict=True))
        total, main, server = (
            1000 * usage.cpu_between(first[1], last[1], share) / candidates
            for share in ("total", "main", "server")
        )
        say(
            f"{name} tenth: {total:.1f} ms of CPU (main process {main:.1f}, Prefect's server {server:.1f}) "
            f"and {work / candidates:.2f} work for each candidate; "
            f"a fixed loop took {1e6 * usage.yardstick_between(first[1], last[1]):.0f} µs"
        )
        costs.append(total)
    ratio("last tenth over first", costs[1], costs[0], at_most=1.2)
    ratio("peak memory of all processes (PSS), in GB", usage.peak_mb, 1000, at_most=1)

    before = logged(folder)
    resumed = tools.command(folder, "resume", RUN_ID, "--max-candidates", size + RESUMED_CANDIDATES)
    if not (after := logged(folder)[len(before) :]):
        say(f"the resume evaluated none of its {RESUMED_CANDIDATES} candidates")
        return
    fresh, again = before[0].began - usage.began, after[0].began - resumed.began
    say(f"first evaluation after {fresh:.1f} s in a fresh run (the seed's), {again:.1f} s in a resume")
    ratio("resume over fresh start", again, fresh, at_most=1.5)
