"""CPU time for each candidate over the whole process tree, with an instant model and evaluator."""

from argparse import Namespace, _ArgumentGroup

from benchmarks.speed.figures import ratio, say
from benchmarks.speed.tools import Outcome, Tools


def add_options(group: _ArgumentGroup) -> None:
    group.add_argument("--cpu-short", type=int, default=500, help="candidates, against ShinkaEvolve")
    group.add_argument("--cpu-long", type=int, default=5000, help="candidates, against OpenEvolve")
    group.add_argument("--cpu-workers", type=int, default=2)


def measure(tools: Tools, options: Namespace) -> None:
    short, long, workers = options.cpu_short, options.cpu_long, options.cpu_workers
    size = max(short, long)
    ours = tools.evoalloc(size, 0, ["--workers", workers])
    _summarise("EvoAlloc", ours, size)
    ours_short, ours_long = _each(ours, short), _each(ours, long)
    if tools.shinka_venv:
        peer = tools.shinka(short, 0, workers)
        _summarise("ShinkaEvolve", peer, short)
        ratio(f"EvoAlloc over ShinkaEvolve, {short} candidates", ours_short, _each(peer, short), at_most=0.5)
    if tools.openevolve_venv:
        peer = tools.openevolve(long, 0, workers)
        _summarise("OpenEvolve", peer, long)
        ratio(f"EvoAlloc over OpenEvolve, {long} candidates", ours_long, _each(peer, long), at_most=1)
        if size == long:
            ratio("The same from command to exit", ours.usage.cpu, peer.usage.cpu, at_most=1)


def _summarise(name: str, outcome: Outcome, size: int) -> None:
    usage = outcome.usage
    start_up = usage.cpu_between(usage.began, outcome.working_from)
    shutdown = usage.cpu - usage.cpu_between(usage.began, outcome.evaluations[-1].ended)
    say(f"{name}: {outcome.counts(size)}, in {usage.ended - usage.began:.0f} s")
    say(f"  CPU {usage.cpu:.1f} s: start-up {start_up:.1f}, shutdown {shutdown:.1f}")


def _each(outcome: Outcome, size: int) -> float:
    """Milliseconds for each of the first `size` candidates."""
    evaluations = outcome.evaluations[:size]
    span = outcome.working_from, evaluations[-1].ended
    total, main, server = (
        1000 * outcome.usage.cpu_between(*span, share) / len(evaluations)
        for share in ("total", "main", "server")
    )
    say(
        f"  first {len(evaluations)}: {total:.1f} ms each = main process {main:.1f} "
        f"+ Prefect's server {server:.1f} + evaluators and other children {total - main - server:.1f}; "
        f"a fixed loop took {1e6 * outcome.usage.yardstick_between(*span):.0f} µs"
    )
    return total
