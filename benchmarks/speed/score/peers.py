"""The peers' settings."""

from dataclasses import dataclass, field

from benchmarks.speed.problem.plan import Plan


@dataclass(frozen=True)
class Setup:
    """A peer's settings."""

    jobs: int
    """Candidates under way: being proposed, or evaluated."""
    parents: int = 1
    """A parent is one of this many best programs, on one island. 0 leaves the tool's own choice."""
    plan: Plan = field(default_factory=Plan)


OPENEVOLVE = Setup(6, 1, Plan(8, (8, 24), (0.5, 0.53)))
SHINKA = Setup(6, 1, Plan(8, (8, 24), (0.5, 0.53)))
