"""One possible run: the ledger at which it stops, if every proposal costs the same."""

import math
import sys
from bisect import bisect_left
from dataclasses import dataclass

from evoalloc_core.allocation.driver import Driver, Knowledge
from evoalloc_core.analysis.forecast.rates import Rate
from evoalloc_core.budget.ledger import Ledger


@dataclass(frozen=True, kw_only=True)
class Projection:
    driver: Driver
    start: Ledger
    """What is spent besides further proposals."""
    proposal: Rate
    unit: Rate
    decision: Rate
    full_work: float
    """What `full` would spend on a proposal."""
    share: float
    """The part of that which this allocator spends."""
    overhead: float
    """Seconds of EvoAlloc's own for each generation."""

    def end(self) -> tuple[Ledger, str]:
        """What the run has spent when it stops, and the limit that stops it."""
        most = min(sys.maxsize, self.driver.settings.candidate_limit * self.driver.allocator.brood)
        count = bisect_left(range(most), True, key=lambda n: bool(self._reached(n)))
        return self.after(count), self._reached(count) or "max_candidates"

    def after(self, proposals: int) -> Ledger:
        driver, work = self.driver, proposals * self.full_work * self.share
        proposing, evaluating = self.proposal.times(proposals), self.unit.times(work)
        allocating = self.decision.times(proposals)
        # The less work a candidate gets, the more of it goes to looks that end in a denial.
        in_full = math.sqrt(self.share) if driver.plan.divisible and driver.allocator.brood == 1 else 1
        return self.start.plus(
            candidates=proposals,
            usable=proposals * self.full_work,
            full_evals=work * in_full,
            work=work,
            saved_work=proposals * self.full_work - work,
            evaluation_seconds=evaluating.seconds,
            proposal_seconds=proposing.seconds,
            seconds=proposals * self._clock_seconds(),
            tokens=proposing.tokens + evaluating.tokens + allocating.tokens,
            cost=proposing.dollars + evaluating.dollars + allocating.dollars,
            allocator_tokens=allocating.tokens,
            allocator_cost=allocating.dollars,
            solver_tokens=evaluating.tokens,
            solver_cost=evaluating.dollars,
        )

    def _reached(self, proposals: int) -> str | None:
        """Judged by the run's own rules, so that the default limit on proposals is the real one."""
        known = Knowledge(ledger=self.after(proposals))
        left = self.driver.pace(known).proposals_left
        left = left | {
            "max_candidates": (self.driver.budget(known).candidates or 0) - known.ledger.candidates
        }
        return next((name for name, room in left.items() if room < 1e-6), None)

    def _clock_seconds(self) -> float:
        """For each proposal. A generation proposes, decides and evaluates in turn; with lag they overlap."""
        driver, settings = self.driver, self.driver.settings
        brood, concurrency = driver.allocator.brood, settings.proposals_at_once
        size = brood if brood > 1 else settings.generation_size
        workers = (
            min(driver.workers, settings.provider.concurrency) if settings.solver.enabled else driver.workers
        )
        busy = size * self.full_work * self.share * self.unit.seconds
        evaluated = size // brood
        spreads = driver.plan.divisible and not (driver.plan.staged or settings.solver.enabled)
        if spreads and settings.evaluation.spread and not settings.evaluation.gate:
            evaluating = busy / min(workers, evaluated * driver.plan.size)
        else:
            evaluating = busy / evaluated * math.ceil(evaluated / workers)
        proposing = self.proposal.seconds * math.ceil(size / concurrency)
        in_turn = proposing + self.decision.seconds + evaluating + self.overhead
        at_capacity = max(busy / workers, size * self.proposal.seconds / concurrency, self.overhead)
        return max(0 if settings.lag == "auto" else in_turn / (settings.lag + 1), at_capacity) / size
