"""Adding a generation's results to what the search knows: all at once or, under `lag: auto`, in parts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from evoalloc_core.allocation.cases import CaseSource
from evoalloc_core.allocation.consolidation import Revised
from evoalloc_core.budget.reservation import Reservation
from evoalloc_core.models.request import Ask
from evoalloc_core.records.tables import Candidate, Case, Row
from evoalloc_core.search.archive import Islands
from evoalloc_core.search.checkpoint import Checkpoint
from evoalloc_core.search.search import Search

Commit = Callable[[Sequence[Row], Checkpoint], None]


@dataclass(frozen=True)
class Results:
    """Some of a generation's candidates, with the cases and rows of those that passed the screen."""

    candidates: Sequence[Candidate] = ()
    cases: Sequence[Case] = ()
    rows: Sequence[Row] = ()

    def __add__(self, more: "Results") -> "Results":
        return Results(
            [*self.candidates, *more.candidates], [*self.cases, *more.cases], [*self.rows, *more.rows]
        )

    @property
    def slots(self) -> list[int]:
        return [candidate.slot for candidate in self.candidates]


@dataclass(frozen=True)
class Commits:
    """Those of one generation."""

    search: Search
    generation: int
    reservation: Reservation
    ask: Ask
    commit_early: Commit

    def early(self, results: Results) -> None:
        """Commit these while the generation goes on. The allocator is asked for no revision."""
        with self.search.consolidating.take(self.generation, in_order=False):
            after, rows = self.including(self.search.latest, results, None, Revised(), early=True)
            self.commit_early(rows, after)
            self.search.checkpoints = self.search.including(after)

    def including(
        self,
        before: Checkpoint,
        results: Results,
        source: CaseSource | None,
        revised: Revised | None,
        *,
        early: bool = False,
    ) -> tuple[Checkpoint, list[Row]]:
        """The checkpoint and the rows to commit. The other arguments are those of `Driver.consolidate`."""
        rows = [*results.candidates, *results.rows]
        after, learned = self.search.driver.consolidate(
            before, results.cases, rows, self.ask, source, revised, generation=self.generation, early=early
        )
        after = replace(
            after,
            reservation=self.reservation,
            islands=self._islands(before, after, results.candidates),
            stagnant=before.stagnant if (after.best_id, after.front) == (before.best_id, before.front) else 0,
        )
        return after, [*results.cases, *rows, *learned]

    def best_score(self, after: Checkpoint, own: Sequence[Case], *seen: Checkpoint) -> float | None:
        """Of this generation and earlier ones. If a later one has the best, it is the best that this saw."""
        search = self.search
        if (best := search.history.get(after.best_id)) is None or best.generation <= self.generation:
            return search.score(after.best_id)
        trusted = (case for case in own if case.confirmations or not after.noisy)
        known = (*trusted, *(search.history.get(each.best_id) for each in seen))
        scores = (c.score for c in known if c and c.generation <= self.generation and c.score is not None)
        return max(scores, key=lambda score: search.plan.sign * score, default=None)

    def _islands(self, before: Checkpoint, after: Checkpoint, fresh: Sequence[Candidate]) -> Islands:
        search = self.search
        # The first programs with a score, seeds as a rule, go to every island. So do the user's own.
        homes = {c.candidate_id: c.island if before.best_id and c.parent_id else None for c in fresh}
        scored = {name: home for name, home in homes.items() if search.score(name) is not None}
        migrate = after.ledger.candidates % search.settings.search.migration_interval < len(fresh)
        migrate &= not before.policies.relay.exploring(search.settings)
        return search.archive(after).admit(before.islands, scored, migrate=migrate)
