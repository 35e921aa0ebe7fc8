"""The peers' settings, and what else was tried.

They were tuned for this problem and this target, which no user could do. Both always edit the best program
so far. Their evaluator runs a program's instances side by side, and knows how easy each one is. In the best
cascade, 8 instances rank the programs, and only one that seems to be at the target gets all 48.

`tuning` tried about 190 setups, over its grids. These are its seconds for OpenEvolve, without start-up, as
the geometric mean over seeds 1000 to 1059. Each row is a change from the best, which takes 57 s.

| setting                         | tried                           | seconds                      |
| ------------------------------- | ------------------------------- | ---------------------------- |
| jobs                            | 4, 8, 10, 14, 16, 24            | 137, 78, 64, 59, 61, 72      |
| threads                         | 1, 2, 4                         | 80, 67, 59                   |
| parents                         | 2, 4                            | 67, 74                       |
| islands                         | 1                               | 70                           |
| stages                          | 8; 2 and 8; 4 and 12; 8 and 24  | 62, 59, 67, 108              |
| first threshold                 | 0.48, 0.52, 0.56, 0.6           | 60, 62, 63, 71               |
| second threshold                | 0.54, 0.58, 0.62, 0.66          | 131, 87, 67, 62              |
| no cascade                      | with 4 jobs, and with 12        | 175, 221                     |

ShinkaEvolve takes 60 s with the same cascade in its evaluator, and at best 82 s with its own early stop.
The model gives OpenEvolve 78, 44 and 81 s on the first three seeds. On a busy machine, the real one took 103,
52 and 90 s after its start-up. `--score-peers` runs the other setups below with the real tools.
"""

from dataclasses import dataclass, field, replace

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


def _variants(best: Setup) -> dict[str, Setup]:
    return {
        "best": best,
        "fewer-jobs": replace(best, jobs=8),
        "more-jobs": replace(best, jobs=16),
        "own-parents": replace(best, parents=0),
        "no-cascade": replace(best, jobs=4, plan=Plan(threads=8)),
    }


_CASCADE = Plan(threads=8, stages=(4, 8), thresholds=(0.5, 0.64))
OPENEVOLVE = _variants(Setup(12, plan=_CASCADE, queued=1))
SHINKA = _variants(Setup(12, plan=_CASCADE)) | {
    "early-stop": Setup(16, plan=Plan(early_stop=(0.64, 0.05, 6)))
}
