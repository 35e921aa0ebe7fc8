"""How busy 8 workers are kept by a slow model and sleeping evaluations, and how long a run takes."""

from argparse import Namespace, _ArgumentGroup
from typing import NamedTuple

from benchmarks.speed.figures import ratio, say
from benchmarks.speed.problem.harness import WORKERS
from benchmarks.speed.tools import Outcome, Tools

BUSY = 0.93
OPENEVOLVE_JOBS, SHINKA_JOBS = 20, 24
"""The evaluator's locks hold every tool to 8 evaluations at once, however many jobs it has in flight.

An ideal queue gets through these sleeps in 179 s with 8 jobs, 108 s with 16, and 105 s, or 96% busy, from 20
up. More only cost start-up. ShinkaEvolve's jobs spend longer outside the model and the evaluator.
"""


class Wall(NamedTuple):
    """A run's seconds, and the share of its window for which the workers were busy."""

    whole: float
    working: float
    busy: float


def add_options(group: _ArgumentGroup) -> None:
    group.add_argument("--busy-candidates", type=int, default=300)
    group.add_argument("--busy-seconds", type=float, default=2, help="of the model, and the median sleep")
    group.add_argument("--busy-lags", nargs="*", default=["auto"])
    group.add_argument("--busy-jobs", type=int, nargs="+", help="a peer's, in flight; default: its best")


def measure(tools: Tools, options: Namespace) -> None:
    size, seconds = options.busy_candidates, options.busy_seconds
    say("The window runs from the start of the first proposal's evaluation to the end of the last.")
    ours = {}
    for lag in options.busy_lags:
        name, flags = f"EvoAlloc, lag {lag}", ["--workers", WORKERS, "--lag", lag]
        ours[name] = _report(name, tools.evoalloc(size, seconds, flags), size)
    peers = []
    for name, venv, run, best in (
        ("OpenEvolve", tools.openevolve_venv, tools.openevolve, OPENEVOLVE_JOBS),
        ("ShinkaEvolve", tools.shinka_venv, tools.shinka, SHINKA_JOBS),
    ):
        for jobs in (options.busy_jobs or [best]) if venv else ():
            peers.append(_report(f"{name}, {jobs} jobs", run(size, seconds, jobs), size))
    for name, wall in ours.items():
        verdict = "met" if wall.busy >= BUSY else "MISSED"
        say(f"{name}: busy {wall.busy:.1%} of the window (target at least {BUSY:.0%}: {verdict})")
        if peers:
            ratio(
                "  command to exit, over the faster peer", wall.whole, min(p.whole for p in peers), at_most=1
            )
            say(f"  the window, over the faster peer's: {wall.working / min(p.working for p in peers):.2f}")


def _report(name: str, outcome: Outcome, size: int) -> Wall:
    usage, first, last = outcome.usage, outcome.working_from, outcome.evaluations[-1].ended
    last_start = max(evaluation.began for evaluation in outcome.evaluations)
    asleep = sum(evaluation.ended - evaluation.began for evaluation in outcome.evaluations)
    say(f"{name}: {outcome.counts(size)}, asleep for {asleep:.0f} s")
    if not outcome.is_complete(size):
        raise SystemExit("It did not get the same sleeps as the others, so its time cannot be compared.")
    say(
        f"  busy {_busy(outcome, last):.1%} of the window, {_busy(outcome, last_start):.1%} until the last "
        f"evaluation starts; {usage.ended - usage.began:.1f} s = start-up {first - usage.began:.1f} "
        f"+ window {last - first:.1f} + shutdown {usage.ended - last:.1f}"
    )
    return Wall(usage.ended - usage.began, last - first, _busy(outcome, last))


def _busy(outcome: Outcome, until: float) -> float:
    asleep = sum(min(evaluation.ended, until) - evaluation.began for evaluation in outcome.evaluations)
    return asleep / (WORKERS * (until - outcome.working_from)) if asleep else 0
