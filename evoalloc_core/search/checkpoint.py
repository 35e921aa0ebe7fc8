"""A search's state after a commit. With the candidates and their cases, a resume needs nothing else."""

from dataclasses import dataclass, field

from pydantic import TypeAdapter

from evoalloc_core.allocation.driver import Knowledge
from evoalloc_core.base.journal import Journal
from evoalloc_core.budget.reservation import Reservation
from evoalloc_core.proposal.policy.state import PolicyState
from evoalloc_core.search.archive import Islands
from evoalloc_core.search.failures import FailureStreak
from evoalloc_core.settings.run import Settings


@dataclass(frozen=True)
class RunOffResult:
    generation: int
    """The last one before the run-off. If the search goes on, this result no longer names the winner."""
    winner_id: str
    winner_scores: tuple[float, ...]
    """From repeats that played no part in choosing it. In a timed run, one for each of their units."""
    seed_scores: tuple[float, ...]
    """The seed's, on the same repeats."""
    failed: tuple[str, ...]
    """Every leader that has failed on a repeat, in this run-off or an earlier one."""
    next_rerun: int
    """The first rerun that no program has had."""
    limit: float | None
    """The run's limit on evaluation at the time."""
    cut: bool
    """Whether a limit on time, tokens or money ended it early."""


@dataclass(frozen=True)
class Checkpoint(Knowledge):
    reservation: Reservation = field(default_factory=Reservation)
    """What this generation reserved. Under lag, a generation with an older base counts it as spent."""
    islands: Islands = ()
    lessons: tuple[str, ...] = ()
    undistilled: int = 0
    """Known outcomes since the lessons were last distilled."""
    seed_id: str | None = None
    """The best of the seeds."""
    unusable_streak: float = 0
    """Generations in a row with nothing past the screen but repeats, denied again at no cost. Once a
    proposal has been usable, those in which all of a model's failed are left to `failures`."""
    failures: FailureStreak = field(default_factory=FailureStreak)
    stagnant: float = 0
    """Generations in a row with no new best. Here and above, one under `lag: auto` counts as its share of
    `generation_size`."""
    reconsidering: int = 0
    """Generations in a row that proposed nothing, and reconsidered denials."""
    ended: bool = False
    """Whether the search came to its end here, so that only a raised limit can have more reconsidered."""
    stage_work: tuple[float, ...] = ()
    """What each stage or step costs, fixed when the seeds are committed."""
    run_off: RunOffResult | None = None
    """The latest."""
    policies: PolicyState = field(default_factory=PolicyState)

    @property
    def current_run_off(self) -> RunOffResult | None:
        """The run-off, unless the search has gone on since."""
        return self.run_off if self.run_off and self.run_off.generation == self.generation else None

    def outstanding(self, generation: int, reservation: Reservation) -> Reservation:
        """The part of an unfinished generation's reservation that the ledger has not been charged."""
        return reservation.less(self.unfinished.get(generation, 0))

    def keeps_failing(self, settings: Settings) -> bool:
        """A search that has never had a usable proposal ends by `unusable_streak` instead."""
        return bool(self.ledger.usable) and self.failures.streak >= self.failures.limit(settings)

    @property
    def winner_id(self) -> str | None:
        """The program that the run reports as its best."""
        return self.current_run_off.winner_id if self.current_run_off else self.best_id


_ADAPTER = TypeAdapter(Checkpoint)


def seen(journal: Journal, task: str, latest: Checkpoint) -> Checkpoint:
    """What a task goes by under `lag: auto`: whatever was the latest checkpoint when it first ran."""
    if (saved := journal.get(f"seen/{task}")) is not None:
        return _ADAPTER.validate_python(saved)
    journal.put(f"seen/{task}", _ADAPTER.dump_python(latest))
    return latest
