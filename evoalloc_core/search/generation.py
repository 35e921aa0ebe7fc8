"""One generation, as five stages. Running them again finds every paid result in the journal."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from evoalloc_core.allocation.allocator import Brief
from evoalloc_core.allocation.brief import brief_of
from evoalloc_core.allocation.cases import CaseSource
from evoalloc_core.allocation.consolidation import learn
from evoalloc_core.allocation.episode import Episode
from evoalloc_core.allocation.masking import masked
from evoalloc_core.base.journal import Journal
from evoalloc_core.base.threads import fan_out
from evoalloc_core.budget.ledger import Budget, Ledger
from evoalloc_core.budget.meter import LimitReached
from evoalloc_core.evaluation.trial import Measure
from evoalloc_core.models.calls import recorded_calls
from evoalloc_core.proposal.policy.state import Order
from evoalloc_core.records import tables
from evoalloc_core.records.tables import Candidate, Case, Notice, Row
from evoalloc_core.search.assignments import assign
from evoalloc_core.search.checkpoint import Checkpoint, Commit
from evoalloc_core.search.lessons import counted, distil
from evoalloc_core.search.noise.confirmation import confirm_bests
from evoalloc_core.search.orders import Orders
from evoalloc_core.search.policy_update import update_policies
from evoalloc_core.search.search import Search


class Generation:
    """Has `size` units reserved for its `slots`, and `spare` for confirming. It sees commits up to `seen`."""

    def __init__(
        self,
        search: Search,
        journal: Journal,
        number: int,
        seen: Checkpoint,
        size: int,
        slots: int | None = None,
        spare: int = 0,
    ) -> None:
        self.search, self.journal, self.number, self.seen, self.size = search, journal, number, seen, size
        self.slots, self.spare = slots or size, spare
        self.ask = search.gateway.bind(journal, number)
        self.situation = search.situation(number, seen, self.ask)
        self.orders: Orders | None = None
        self.candidates: list[Candidate] = []
        self.episodes: list[Episode] = []
        self.cases: list[Case] = []
        self.rows: list[Row] = []
        self._lessons: tuple[str, ...] = ()
        self._halted = search.meter.halted
        self._began = time.monotonic()

    @property
    def passed(self) -> list[Candidate]:
        return [candidate for candidate in self.candidates if candidate.screen == "passed"]

    def mutate(self) -> None:
        self.orders = Orders(self.search, self.seen, self.number, self.slots)
        made = fan_out(lambda job: self._propose(*job), enumerate(self.orders.slots), self._halted)
        self.candidates = [candidate for candidate in made if candidate]

    def screen(self) -> None:
        search = self.search
        with search.screening.take(self.number):
            checked = [search.screen.check(c, self._parent_code(c)) for c in self.candidates]
            self.candidates = search.similarity.check(checked, self.ask, self._halted)
        search.codes.update({c.candidate_id: c.code or "" for c in self.passed})

    def allocate(self) -> None:
        briefs = self._briefs()
        allocator = self.search.allocator(masked(self.situation, self.search.codes)).facing(briefs)
        self.episodes = fan_out(partial(Episode, allocator, truth=self.situation), briefs, self._halted)

    def evaluate(self) -> None:
        """Lessons are distilled meanwhile, so that the commit does not wait for a model."""
        fan_out(lambda job: job(), (self._play_episodes, self._distil), self._halted)

    def _distil(self) -> None:
        self._lessons = distil(self.search, self.seen, self.ask)

    def _play_episodes(self) -> None:
        def play(episode: Episode) -> tuple[Case, list[Row]]:
            return episode.play(self._measure(episode.brief.candidate_id))

        for case, rows in fan_out(play, self.episodes, self._halted):
            self.cases.append(case)
            self.rows += rows
        if self.seen.noisy:
            reserved = self.size + self.spare
            counted = reserved if self.search.settings.full_evals else None
            room = Budget(Ledger().after(self.rows), reserved, counted).evaluations_left(reserved)
            self.cases, self.rows = confirm_bests(
                self.search.plan, self.cases, self.rows, room, self._measure
            )

    def consolidate(
        self, evidence: Callable[[Sequence[Case]], CaseSource], commit: Callable[[Commit], None]
    ) -> None:
        """Learn from the run's cases, given those not yet committed, and commit. Generations take turns."""
        search = self.search
        with search.consolidating.take(self.number):
            search.history.extend(self.cases)
            before, rows = search.latest, [*self.candidates, *self.cases, *self.rows]
            after = self._standing(replace(before, ledger=before.ledger.after(rows)))
            allocator = search.allocator(masked(search.situation(self.number, after, self.ask), search.codes))
            memory, learned = learn(allocator, before.memory, self.cases, evidence(self.cases))
            lessons = [Notice(generation=self.number, kind="lesson", text=text) for text in self._lessons]
            calls = recorded_calls(self.journal)
            since, search.committed_at = max(self._began, search.committed_at), time.monotonic()
            summary = tables.GenerationSummary(
                generation=self.number,
                status="completed",
                best_score=search.score(after.best_id),
                seconds=search.committed_at - since,
            )
            overhead = after.overhead.after([*rows, *calls], sum(each.seconds for each in self.episodes))
            after = replace(after, memory=memory, ledger=after.ledger.after(calls), overhead=overhead)
            if self.orders:
                after, choices = update_policies(search, after, self.orders, self.candidates, calls)
                rows += choices
            commit(Commit([*rows, *learned, *lessons, *calls, summary], after))
            search.checkpoints = search.including(after)

    def _standing(self, before: Checkpoint) -> Checkpoint:
        """The archive and the best, with this generation's results."""
        search = self.search
        best_id = before.best_id
        for case in self.cases:
            trusted = case.confirmations or not before.noisy or best_id is None
            if trusted and search.plan.beats(case.score, search.score(best_id)):
                best_id = case.candidate_id
        # The first programs with a score, seeds as a rule, go to every island.
        homes = {c.candidate_id: c.island if before.best_id else None for c in self.candidates}
        arrivals = {
            case.candidate_id: homes[case.candidate_id] for case in self.cases if case.score is not None
        }
        migrate = before.ledger.candidates % search.settings.search.migration_interval < len(self.candidates)
        migrate &= not before.spending.relay.exploring(search.settings)
        return replace(
            before,
            generation=self.number,
            size=self.size if self.number else 0,
            spare=self.spare,
            islands=search.archive(self.number).admit(before.islands, arrivals, migrate=migrate),
            seed_id=before.seed_id if self.number else best_id,
            best_id=best_id,
            lessons=self._lessons or before.lessons,
            undistilled=counted(search, before, self.cases),
            barren=0 if self.cases else before.barren + 1,
            stagnant=before.stagnant + 1 if best_id == before.best_id else 0,
        )

    def _propose(self, slot: int, order: Order) -> Candidate | None:
        assignment = assign(self.search, self.seen, self.number, slot, order)
        try:
            proposal = self.search.mutator.propose(assignment, self.ask)
        except LimitReached:
            return None
        return Candidate(
            candidate_id=assignment.candidate_id,
            generation=self.number,
            slot=slot,
            parent_id=assignment.parent.candidate_id,
            island=assignment.island,
            code=proposal.code,
            model=proposal.model,
            operator=proposal.operator,
            description=proposal.description,
            screen_detail=proposal.fault,
        )

    def _briefs(self) -> list[Brief]:
        return [brief_of(candidate, self._parent_code(candidate)) for candidate in self.passed]

    def _parent_code(self, candidate: Candidate) -> str | None:
        return self.search.codes[candidate.parent_id] if candidate.parent_id else None

    def _measure(self, candidate_id: str) -> Measure:
        code = self.search.codes[candidate_id]
        return partial(
            self.search.evaluations.measure,
            self.journal,
            candidate_id,
            code,
            limited=self.number > 0,
            ask=self.ask,
            rank=self.number,
        )
