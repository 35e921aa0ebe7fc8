"""How a search stands after a generation. With the candidates and their cases, this is all of its state."""

from dataclasses import dataclass, field

from evoalloc_core.allocation.memory import Memory
from evoalloc_core.budget import Ledger
from evoalloc_core.records import Row
from evoalloc_core.search.archive import Islands


@dataclass(frozen=True)
class Checkpoint:
    generation: int = -1
    size: int = 0
    """The units that this generation reserved."""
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


@dataclass(frozen=True)
class Commit:
    rows: list[Row]
    checkpoint: Checkpoint
