"""How busy 8 workers are kept by a slow model and sleeping evaluations, and how long a run takes."""

from argparse import Namespace, _ArgumentGroup
from typing import NamedTuple

from benchmarks.speed.figures import ratio, say
from benchmarks.speed.tools import Outcome, Tools

WORKERS = 8
PARALLEL = 24
"""Jobs in flight for a tuned peer. The evaluator's locks hold every tool to 8 evaluations at once."""


class Wall(NamedTuple):
    """A run's seconds."""

    whole: float
    working: float


def add_options(group: _ArgumentGroup) -> None:
    group.add_argument("--busy-candidates", type=int, default=300)
    group.add_argument("--busy-seconds", type=float, default=2, help="of the model, and the median sleep")
    group.add_argument("--busy-lags", type=int, nargs="+", default=[4, 8])


def measure(tools: Tools, options: Namespace) -> None:
    size, seconds = options.busy_candidates, options.busy_seconds
    say("The window runs from the start of the first proposal's evaluation to the end of the last.")
    ours = {}
    for lag in options.busy_lags:
        name, flags = f"EvoAlloc, lag {lag}", ["--workers", WORKERS, "--lag", lag]
        ours[name] = _report(name, tools.evoalloc(size, seconds, flags), size)
    peers = []
    if tools.openevolve_venv:  # one of its processes both asks the model and evaluates
        for parallel in (WORKERS, PARALLEL):
            peers.append(
                _report(f"OpenEvolve, {parallel} jobs", tools.openevolve(size, seconds, parallel), size)
            )
    if tools.shinka_venv:
        peers.append(_report(f"ShinkaEvolve, {PARALLEL} jobs", tools.shinka(size, seconds, PARALLEL), size))
    if peers:
        for name, wall in ours.items():
            ratio(f"{name}, over the fastest peer", wall.whole, min(p.whole for p in peers), at_most=1)
            ratio("  in the window", wall.working, min(p.working for p in peers), at_most=1)


def _report(name: str, outcome: Outcome, size: int) -> Wall:
    usage, first, last = outcome.usage, outcome.working_from, outcome.evaluations[-1].ended
    last_start = max(evaluation.began for evaluation in outcome.evaluations)
    say(f"{name}: {outcome.counts(size)}")
    say(
        f"  busy {_busy(outcome, last):.1%} of the window, {_busy(outcome, last_start):.1%} until the last "
        f"evaluation starts; {usage.ended - usage.began:.1f} s = start-up {first - usage.began:.1f} "
        f"+ window {last - first:.1f} + shutdown {usage.ended - last:.1f}"
    )
    return Wall(usage.ended - usage.began, last - first)


def _busy(outcome: Outcome, until: float) -> float:
    asleep = sum(min(evaluation.ended, until) - evaluation.began for evaluation in outcome.evaluations)
    return asleep / (WORKERS * (until - outcome.working_from)) if asleep else 0
