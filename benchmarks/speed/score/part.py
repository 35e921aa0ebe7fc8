"""The time from the command until a program that reaches a score has been evaluated on all instances."""

import math
import multiprocessing
import shlex
import statistics
import time
from argparse import Namespace, _ArgumentGroup
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, as_completed, wait
from dataclasses import replace

from benchmarks.speed.figures import say
from benchmarks.speed.problem import world
from benchmarks.speed.score.arms import Arm, EvoAlloc, OpenEvolve, Result, ShinkaEvolve, time_run
from benchmarks.speed.score.peers import OPENEVOLVE, SHINKA
from benchmarks.speed.tools import Tools

AIM = 1 / 3
SPACING = 12
"""Seconds between the starts of runs that are side by side, as it is start-up that needs the processors."""
OURS = {"timed": "EvoAlloc, --max-time", "untimed": "EvoAlloc, --target"}


def add_options(group: _ArgumentGroup) -> None:
    group.add_argument(
        "--score-seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5], help="tune from 1000 up"
    )
    group.add_argument("--score-limit", type=float, default=300, help="seconds until a run is censored")
    group.add_argument(
        "--score-together", type=int, default=1, help="runs side by side; for trials, as they slow each other"
    )
    group.add_argument("--score-arms", nargs="*", choices=OURS, default=list(OURS), help="EvoAlloc's")
    group.add_argument(
        "--score-peers", nargs="+", choices=OPENEVOLVE | SHINKA, default=["best"], help="theirs"
    )
    group.add_argument(
        "--score-flags",
        action="append",
        default=[],
        help="one more arm: EvoAlloc with --max-time and these, as in --score-flags='--lag 2'; repeatable",
    )


def measure(tools: Tools, options: Namespace) -> None:
    timed = ("--max-time", f"{options.score_limit:g}s")
    limits = {"timed": timed, "untimed": ("--target", str(world.TARGET))}  # with none, a budget would end it
    ours: dict[str, Arm] = {OURS[arm]: EvoAlloc(limits[arm]) for arm in options.score_arms}
    ours |= {f"EvoAlloc, {flags}": EvoAlloc((*timed, *shlex.split(flags))) for flags in options.score_flags}
    theirs: dict[str, Arm] = {}
    for peer, venv, setups in (
        (OpenEvolve, tools.openevolve_venv, OPENEVOLVE),
        (ShinkaEvolve, tools.shinka_venv, SHINKA),
    ):
        chosen = [name for name in options.score_peers if venv and name in setups]
        theirs |= {f"{peer.__name__}, {name}": peer(setups[name]) for name in chosen}
    say(f"From {world.SEED_SCORE} to {world.TARGET}, on a simulated problem with a scripted model.")
    if ours:
        tools = replace(tools, prefect_home=tools.warm_home)
    times = compare(tools, ours | theirs, options.score_seeds, options.score_limit, options.score_together)
    for name in ours if theirs else ():
        rival = min(theirs, key=lambda peer: statistics.median(times[peer]))
        say(f"{name}, over {rival}: {ratios(times[name], times[rival])}")


def compare(
    tools: Tools, arms: Mapping[str, Arm], seeds: Sequence[int], limit: float, together: int
) -> dict[str, list[float]]:
    """Each arm's seconds, seed by seed. They are printed too."""
    results = {}
    for (name, seed), result in _results(tools, arms, seeds, limit, together):
        say(f"{name}, seed {seed}: {_described(result)}")
        results[name, seed] = result.seconds
    times = {name: [results[name, seed] for seed in seeds] for name in arms}
    for name, seconds in times.items():
        say(f"{name}: median {_shown(statistics.median(seconds))} of {', '.join(map(_shown, seconds))}")
    return times


def ratios(ours: Sequence[float], theirs: Sequence[float]) -> str:
    """Of the medians, and seed by seed. A censored run is slower than any other, and has no ratio."""
    middle = _over(statistics.median(ours), statistics.median(theirs))
    each = list(map(_over, ours, theirs))
    worst = math.nan if any(map(math.isnan, each)) else max(each)
    figure, *others = (f"{r:.2f}" if math.isfinite(r) else "censored" for r in (middle, worst, *each))
    verdict = "met" if middle <= AIM else "MISSED"
    return (
        f"{figure} (target at most {AIM:.2f}: {verdict}); worst seed {others[0]} of {', '.join(others[1:])}"
    )


def _over(ours: float, theirs: float) -> float:
    return ours / theirs if math.isfinite(ours + theirs) else math.nan


def _results(
    tools: Tools, arms: Mapping[str, Arm], seeds: Sequence[int], limit: float, together: int
) -> Iterator[tuple[tuple[str, int], Result]]:
    """Seed by seed, so that a change of load hits all arms alike."""
    running: dict[Future[Result], tuple[str, int]] = {}
    with ProcessPoolExecutor(together, multiprocessing.get_context("fork")) as pool:
        for seed, name in ((seed, name) for seed in seeds for name in arms):
            if len(running) == together:
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    yield running.pop(future), future.result()
            running[pool.submit(time_run, tools, arms[name], seed, limit)] = name, seed
            time.sleep(SPACING * (together > 1))
        for future in as_completed(running):
            yield running[future], future.result()


def _described(result: Result) -> str:
    censored = f"censored at {result.lasted:.0f} s, with a best of {result.best:.3f}"
    return (
        f"{_shown(result.seconds) if math.isfinite(result.seconds) else censored}; "
        f"start-up {result.start_up:.1f} s, {result.proposals} proposals, {result.work:.0f} units of work, "
        f"workers {result.busy:.0%} busy, CPU {result.cpu:.0f} s"
    )


def _shown(seconds: float) -> str:
    return f"{seconds:.0f} s" if math.isfinite(seconds) else "censored"
