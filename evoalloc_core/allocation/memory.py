"""What an allocator has learned so far."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from evoalloc_core.allocation.validation import Contest
from evoalloc_core.records.tables import Experience, Strategy


@dataclass(frozen=True)
class WarmStart:
    """A copy of what an earlier run learned."""

    run_id: str
    problem: str
    """Its description and direction, as a line of JSON."""
    strategy: Strategy
    experiences: tuple[Experience, ...]
    cases: tuple[str, ...] = ()
    """Cards from which to draft the first strategy, if that is wanted."""


@dataclass(frozen=True)
class Memory:
    strategy: Strategy | None = None
    contest: Contest | None = None
    experiences: tuple[Experience, ...] = ()
    outcomes: int = 0
    """Full evaluations so far."""
    new_bests: int = 0
    revised_at: int = 0
    """The count of outcomes when the experiences were last revised."""
    reflected_at: int = 0
    strategies_drafted: int = 0
    experiences_added: int = 0
    beliefs: Mapping[str, float] = field(default_factory=dict)
    """What an earlier run found each trait to add to the log odds of a new best."""
    legacy: WarmStart | None = None
    """Kept until the seeds are committed, which puts it in force."""

    def warming_up(self, limit: int | None) -> bool:
        """Until there is one new best and one outcome that is not, or `limit` outcomes."""
        return not (0 < self.new_bests < self.outcomes) and (limit is None or self.outcomes < limit)
