"""The tools as they enter the benchmark, and one timed run of any of them."""

import json
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from benchmarks.speed.problem import world
from benchmarks.speed.problem.harness import WORKERS
from benchmarks.speed.score.model import Model
from benchmarks.speed.score.peers import Setup
from benchmarks.speed.score.referee import Referee
from benchmarks.speed.tools import Tools
from benchmarks.speed.tree import Usage
from tests.support.model_server import ModelServer

CANDIDATES = 5000
"""The peers' limit, which neither comes near."""
_FILES = ("world.py", "harness.py")


@dataclass(frozen=True)
class Start:
    """What an arm is started with."""

    tools: Tools
    folder: Path
    url: str
    seed: int
    until: Callable[[], bool]


class Arm(Protocol):
    """A tool with its settings."""

    def problem(self, tools: Tools) -> Path: ...

    def run(self, start: Start) -> Usage: ...


@dataclass(frozen=True)
class EvoAlloc:
    flags: tuple[str, ...] = ()

    def problem(self, tools: Tools) -> Path:
        folder = tools.problem("evoalloc", "instances.py", world.text(world.SEED), 0, *_FILES)
        shutil.copytree(tools.warm_home, folder / "prefect", symlinks=True)  # as the run is killed
        return folder

    def run(self, start: Start) -> Usage:
        return replace(start.tools, prefect_home=start.folder / "prefect").command(
            start.folder,
            *("run", "./problem", "--workers", WORKERS, "--seed", start.seed),
            *("--model", "openai/scripted", "--api-base", start.url, *self.flags),
            until=start.until,
        )


@dataclass(frozen=True)
class _Peer:
    setup: Setup

    def problem(self, tools: Tools) -> Path:
        name, files = type(self).__name__.lower(), (*_FILES, "instances.py", "plan.py")
        folder = tools.problem(name, "cascade.py", world.text(world.SEED), 0, *files)
        (folder / "problem" / "plan.json").write_text(json.dumps(self.setup.plan._asdict()))
        return folder


class OpenEvolve(_Peer):
    def run(self, start: Start) -> Usage:
        setup, plan = self.setup, self.setup.plan
        islands = 1 if setup.queued == setup.jobs else setup.jobs + setup.queued
        greedy = {
            "num_islands": islands,
            "migration_interval": CANDIDATES,
            "exploration_ratio": 0,
            "exploitation_ratio": 1,
        }
        settings = {
            "max_iterations": CANDIDATES,
            "checkpoint_interval": CANDIDATES,
            "random_seed": start.seed,
            "database": {**greedy, "archive_size": setup.parents} if setup.parents else {},
            "evaluator": {
                "parallel_evaluations": setup.jobs,
                "cascade_evaluation": bool(plan.stages),
                "cascade_thresholds": plan.thresholds,
            },
        }
        return start.tools.openevolve_command(start.folder, start.url, settings, start.until)


class ShinkaEvolve(_Peer):
    def run(self, start: Start) -> Usage:
        setup = self.setup
        greedy = {"num_islands": 1, "parent_selection_strategy": "power_law", "exploitation_alpha": 0}
        database = {**greedy, "archive_size": setup.parents} if setup.parents else {}
        settings = {"candidates": CANDIDATES, "jobs": setup.jobs, **database}
        return start.tools.shinka_command(start.folder, start.url, settings, start.until)


@dataclass(frozen=True)
class Result:
    """A run, up to the target or its end."""

    seconds: float
    """From the command to the target, which is infinite if the run was censored."""
    lasted: float
    best: float
    start_up: float
    proposals: int
    work: float
    """In full evaluations."""
    busy: float
    cpu: float


def time_run(tools: Tools, arm: Arm, seed: int, limit: float) -> Result:
    """It takes the process over, as every child is counted as the tool's and then ended."""
    folder, model = arm.problem(tools), Model(seed)
    referee, deadline = Referee(folder / "shared" / "evaluations"), time.time() + limit
    with ModelServer(model) as server:
        start = Start(tools, folder, server.url, seed, lambda: referee.reached() or time.time() > deadline)
        usage = arm.run(start)
    referee.reached()
    ended = min(referee.reached_at, usage.ended)
    if len(referee.run) < 2:
        raise SystemExit(
            f"{folder.name} evaluated no proposal:\n{(folder / 'output.log').read_text()[-3000:]}"
        )
    return Result(
        seconds=referee.reached_at - usage.began,
        lasted=ended - usage.began,
        best=referee.best,
        start_up=referee.first_began - usage.began,
        proposals=len(model.proposals),
        work=sum(map(len, referee.run.values())) / world.INSTANCES,
        busy=referee.worked / (WORKERS * (ended - referee.first_began)),
        cpu=usage.cpu,
    )
