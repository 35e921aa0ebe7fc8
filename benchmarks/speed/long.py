"""Whether a long run slows down, swells, or is slow to resume. Each tenth is printed as it ends."""

import colorsys
import inspect
from argparse import Namespace, _ArgumentGroup
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from benchmarks.speed.figures import ratio, say
from benchmarks.speed.model import program, scripted_model
from benchmarks.speed.tools import HERE, RUN_ID, Tools, logged
from benchmarks.speed.tree import Usage
from storage.store import Store
from tasks.run.state import stored_state

RESUMED_CANDIDATES = 40
MOST_MB = 1500
FLAT = 1.2
FROZEN_CODE = inspect.getsource(colorsys)
"""Four kilobytes of real code, which bring each program to a usual size."""


def add_options(group: _ArgumentGroup) -> None:
    group.add_argument("--long-candidates", type=int, default=100_000)
    group.add_argument(
        "--long-model", action="store_true", help="`full` and a scripted model, not `learned` and the mutator"
    )
    group.add_argument("--long-generation-size", type=int, help="default: EvoAlloc's")


class Mark(NamedTuple):
    """What the run had committed at one time."""

    at: float
    candidates: int
    work: float


@dataclass
class Tenths:
    """Follows a run. The first tenth lacks the first hundredth, whose start-up would flatter the rest."""

    store: Store
    size: int
    marks: list[Mark] = field(default_factory=list)
    costs: list[tuple[float, float]] = field(default_factory=list)
    """For each tenth, the CPU seconds of a candidate and of the fixed loop."""

    def follow(self, usage: Usage) -> None:
        if not self.store.exists(RUN_ID):
            return
        ledger = stored_state(self.store, RUN_ID).checkpoints[-1].ledger
        done = self.marks[-1].candidates if self.marks else 0
        if ledger.candidates > done and ledger.candidates >= self.size * max(0.01, len(self.marks) / 10):
            self.marks.append(Mark(usage.ended, ledger.candidates, ledger.work))
            if len(self.marks) > 1:
                self._tell(usage, *self.marks[-2:])

    def _tell(self, usage: Usage, first: Mark, last: Mark) -> None:
        candidates = last.candidates - first.candidates
        total, main, server = (
            usage.cpu_between(first.at, last.at, share) / candidates for share in ("total", "main", "server")
        )
        loop = usage.yardstick_between(first.at, last.at)
        self.costs.append((total, loop))
        say(
            f"to {last.candidates}, after {last.at - usage.began:.0f} s: {1000 * total:.1f} ms of CPU "
            f"(main process {1000 * main:.1f}, Prefect's server {1000 * server:.1f}) and "
            f"{(last.work - first.work) / candidates:.2f} work for each candidate; "
            f"a fixed loop took {1e6 * loop:.0f} µs; peak memory so far {usage.peak_mb:.0f} of {MOST_MB} MB"
        )


@cache
def long_run(tools: Tools, size: int) -> tuple[Path, Usage]:
    """The folder of a finished run of small programs, and what the run used."""
    folder = tools.curve("long")
    return folder, tools.command(folder, *_arguments(size), "--allocator", "learned")


def measure(tools: Tools, options: Namespace) -> None:
    size = options.long_candidates
    tools.warm_home  # noqa: B018 - made before the model starts
    with ExitStack() as stack:
        if options.long_model:
            folder = tools.numbered("long", 0, FROZEN_CODE + program(0))
            url = stack.enter_context(scripted_model(0))
            flags = ["--allocator", "full", "--model", "openai/scripted", "--api-base", url]
            flags += ["--set", "search.operators={rewrite: 1}"]
        else:
            seed = FROZEN_CODE + (HERE / "problem" / "curve_seed.py").read_text()
            folder, flags = tools.problem("long", "curve.py", seed), ["--allocator", "learned"]
        if options.long_generation_size:
            flags += ["--generation-size", options.long_generation_size]
        tenths = Tenths(Store(folder / "store"), size)
        usage = tools.command(folder, *_arguments(size), *flags, memory=True, follow=tenths.follow)
        tenths.follow(usage)
        if not tenths.costs:
            raise SystemExit("The run was too short to measure. Give more --long-candidates.")
        (first, first_loop), (last, last_loop) = tenths.costs[0], tenths.costs[-1]
        say(f"{tenths.marks[-1].candidates} of {size} candidates in {usage.ended - usage.began:.0f} s")
        ratio("last tenth over first", last, first, at_most=FLAT)
        ratio("the same, each over its fixed loop", last / last_loop, first / first_loop, at_most=FLAT)
        if len(tenths.costs) > 2:  # in a short run, Prefect may start as late as in the first
            ratio("last tenth over second", last, tenths.costs[1][0], at_most=FLAT)
        ratio(f"peak memory of all processes (PSS) over {MOST_MB} MB", usage.peak_mb, MOST_MB, at_most=1)
        _resume(tools, folder, size, usage)


def _arguments(size: int) -> list[object]:
    return ["run", "./problem", "--seed", 1, "--run-id", RUN_ID, "--max-candidates", size]


def _resume(tools: Tools, folder: Path, size: int, fresh: Usage) -> None:
    before = logged(folder)
    resumed = tools.command(
        folder, "resume", RUN_ID, "--max-candidates", size + RESUMED_CANDIDATES, memory=True
    )
    ratio(f"the same in a resume, over {MOST_MB} MB", resumed.peak_mb, MOST_MB, at_most=1)
    if not (after := logged(folder)[len(before) :]):
        say(f"the resume evaluated none of its {RESUMED_CANDIDATES} candidates")
        return
    first, again = before[0].began - fresh.began, after[0].began - resumed.began
    say(f"first evaluation after {first:.1f} s in a fresh run (the seed's), {again:.1f} s in a resume")
    ratio("resume over fresh start", again, first, at_most=1.5)
