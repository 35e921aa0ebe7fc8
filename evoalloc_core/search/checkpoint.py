"""How a search stands after a generation. With the candidates and their cases, this is all of its state."""

from dataclasses import dataclass, field

from evoalloc_core.allocation.memory import Memory
from evoalloc_core.budget.ledger import Ledger
from evoalloc_core.proposal.policy.state import PolicyState
from evoalloc_core.records.tables import Row
from evoalloc_core.search.archive import Islands
from evoalloc_core.search.final import RunOffResult
from evoalloc_core.search.overhead import Overhead


@dataclass(frozen=True)
class Checkpoint:
    generation: int = -1
    size: int = 0
    """The units that this generation reserved."""
    spare: int = 0
    """The further units that it reserved for confirming a would-be best."""
    ledger: Ledger = field(default_factory=Ledger)
    memory: Memory = field(default_factory=Memory)
    islands: Islands = ()
    lessons: tuple[str, ...] = ()
    undistilled: int = 0
    """Known outcomes since the lessons were last distilled."""
    seed_id: str | None = None
    """The best of the seeds."""
    best_id: str | None = None
    barren: int = 0
    """Generations in a row with nothing past the screen."""
    stagnant: int = 0
    """Generations in a row with no new best."""
    stage_work: tuple[float, ...] = ()
    """Each stage's share of a full evaluation, fixed when the seeds are committed."""
    noisy: bool = False
    """Fixed when the seeds are committed."""
    final: RunOffResult | None = None
    """The latest run-off."""
    overhead: Overhead = field(default_factory=Overhead)
    spending: PolicyState = field(default_factory=PolicyState)

    @property
    def verdict(self) -> RunOffResult | None:
        """The run-off, unless the search has gone on since."""
        return self.final if self.final and self.final.generation == self.generation else None

    @property
    def winner_id(self) -> str | None:
        """The program that the run stands behind."""
        return self.verdict.winner_id if self.verdict else self.best_id


@dataclass(frozen=True)
class Commit:
    rows: list[Row]
    checkpoint: Checkpoint
