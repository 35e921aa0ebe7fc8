"""The peers' settings."""

from dataclasses import dataclass, field

from benchmarks.speed.problem.plan import Plan


@dataclass(frozen=True)
class Setup:
    """A peer's settings."""

    jobs: int
    """Candidates under way: being proposed, or evaluated."""
    parents: int = 1
    """A parent is one of this many best programs. 0 leaves the tool's own choice."""
    plan: Plan = field(default_factory=Plan)
    queued: int = 0
    """Candidates that wait for a job with their parents already picked. ShinkaEvolve has none.

    OpenEvolve shares twice its jobs among its islands, and rounds down. So on one island as many wait as run,
    and with one island more than jobs, only one. With an archive of one, islands make no other difference.
    """


OPENEVOLVE = Setup(10, 1, Plan(8, (8, 12), (0.58, 0.62)), queued=1)
SHINKA = Setup(10, 1, Plan(8, (8, 12), (0.58, 0.62)))
