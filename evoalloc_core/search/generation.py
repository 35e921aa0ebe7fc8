"""One generation, as the work of its five tasks.

Each can be run again, after a failure or in a resumed run. It finds in the journal whatever was paid for,
derives the rest, and changes this object only once it has succeeded.
"""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

from evoalloc_core.allocation.brief import brief_of
from evoalloc_core.allocation.cases import CaseSource
from evoalloc_core.allocation.conference import Conference
from evoalloc_core.allocation.consolidation import Revised
from evoalloc_core.allocation.driver import drive
from evoalloc_core.allocation.episode import Episode
from evoalloc_core.allocation.outcome import case_of, rows_of
from evoalloc_core.allocation.siblings import Siblings
from evoalloc_core.base.errors import BadInput
from evoalloc_core.base.journal import Journal
from evoalloc_core.base.threads import fan_out, gather, spawn
from evoalloc_core.budget.ledger import Ledger
from evoalloc_core.budget.limits import Budget
from evoalloc_core.budget.meter import LimitReached
from evoalloc_core.budget.reservation import Reservation
from evoalloc_core.evaluation.cache import Steps
from evoalloc_core.models.calls import recorded_calls
from evoalloc_core.proposal.policy.state import Order
from evoalloc_core.records.tables import Candidate, Case, GenerationSummary, Notice, Row, Steering
from evoalloc_core.search.checkpoint import Checkpoint
from evoalloc_core.search.failures import is_failed_proposal
from evoalloc_core.search.lessons import counted, distil
from evoalloc_core.search.noise.confirmation import confirm_bests, with_revised
from evoalloc_core.search.noise.speedups import confirm_speedups, unpaired
from evoalloc_core.search.orders import Orders, assign, candidate_id
from evoalloc_core.search.policy_update import update_policies
from evoalloc_core.search.search import Search
from evoalloc_core.search.steering import Guidance

Commit = Callable[[Sequence[Row], Checkpoint], None]


class Generation:
    """`base` is the last checkpoint that its parents and decisions go by."""

    def __init__(
        self,
        search: Search,
        journal: Journal,
        number: int,
        base: Checkpoint,
        reservation: Reservation,
        guidance: Guidance | None = None,
    ) -> None:
        self.search, self.journal, self.number = search, journal, number
        self.base, self.reservation, self.guidance = base, reservation, guidance or Guidance()
        self.ask = search.gateway.bind(journal, number)
        self.situation = search.driver.situation(number, base, self.ask)
        self.orders: Orders | None = None
        self.proposed: list[Candidate] = []
        self.screened: list[Candidate] = []
        self.episodes: list[Episode] = []
        self.cases: list[Case] = []
        self.rows: list[Row] = []
        self._lessons: tuple[str, ...] = ()
        self._revised: Revised | None = None
        self._deciding_seconds = 0.0
        self._halted = search.meter.halted
        self._began = time.monotonic()

    @property
    def passed(self) -> list[Candidate]:
        return [candidate for candidate in self.screened if candidate.screen == "passed"]

    def mutate(self) -> None:
        orders = Orders(self.search, self.base, self.number, self.reservation.proposals)
        made = fan_out(lambda job: self._propose(*job), enumerate(orders.slots), self._halted)
        self.orders, self.proposed = orders, [candidate for candidate in made if candidate]

    def screen(self) -> None:
        search = self.search
        with search.screening.take(self.number):
            if not self.screened:
                checked = [search.screen.check(c, self._parent_code(c), self._denied) for c in self.proposed]
                self.screened = search.similarity.check(
                    checked, self.ask, self._halted, lambda name: self._denied(search.screen.latest(name))
                )

    def allocate(self) -> None:
        """Drive each episode up to its first evaluation. One that reopens with results is past that."""
        briefs = [brief_of(candidate, self._parent_code(candidate)) for candidate in self.passed]
        proposing = (call for call in recorded_calls(self.journal) if call.role == "propose")
        situation = replace(self.situation, proposal_tokens=Ledger().after(proposing).tokens)
        opened = self.search.driver.open(situation, briefs)
        self.episodes = fan_out(
            lambda each: each if each.trial.results else drive(each), opened, self._halted
        )

    def evaluate(self) -> None:
        """Drive each episode to its end. Lessons and revisions are asked for meanwhile."""
        distilling = spawn(self._distil, self._halted)
        revising = spawn(self._revise, self._halted)
        finishing = self._finishing()
        gather(list[Future[Any]]([*finishing, distilling, revising]))
        finished = gather(finishing)
        cases, rows = list(map(case_of, finished)), [row for each in finished for row in rows_of(each)]
        if self.base.noisy:
            reserved = self.reservation.episodes + self.reservation.confirmations
            counted = reserved if self.search.settings.full_evals else None
            room = Budget(Ledger().after(rows), reserved, counted).evaluations_left(reserved)
            plan, best = self.search.plan, self.situation.best
            if plan.timing:
                rows += unpaired(each.trial for each in finished)
                cases, rows = confirm_speedups(
                    plan, best, cases, rows, room, partial(self._opener, best=best)
                )
            else:
                cases, rows = confirm_bests(plan, cases, rows, room, self._opener)
        if front := self.situation.front:
            judged = {case.candidate_id: front.judged(case) for case in cases if case.score is not None}
            cases, rows = with_revised(self.search.plan, cases, rows, judged)
        self.cases, self.rows, self._lessons = cases, rows, distilling.result()
        self._revised = revising.result()
        self._deciding_seconds = sum(episode.seconds for episode in finished)

    def consolidate(self, source_of: Callable[[Sequence[Case]], CaseSource], commit: Commit) -> None:
        """Learn and commit, in turn. `source_of` gives the run's cases, given those not yet committed."""
        search = self.search
        with search.consolidating.take(self.number):
            if (before := search.latest).generation >= self.number:
                return
            rows = [*self.screened, *self.rows]
            source = source_of(self.cases)
            after, learned = search.driver.consolidate(
                before, self.cases, rows, self.ask, source, self._revised
            )
            calls, now = recorded_calls(self.journal), time.monotonic()
            seconds = now - max(self._began, search.committed_at)
            ledger = after.ledger.after(calls).plus(allocator_seconds=self._deciding_seconds, seconds=seconds)
            after = self._checkpoint(before, replace(after, ledger=ledger))
            if self.orders:
                after, choices = update_policies(search, after, self.orders, self.screened, rows + calls)
                rows += choices
            lessons = [Notice(generation=self.number, kind="lesson", text=text) for text in self._lessons]
            summary = GenerationSummary(
                generation=self.number,
                status="completed",
                best_score=search.score(after.best_id),
                seconds=seconds,
            )
            commit([*self.cases, *rows, *learned, *lessons, *calls, *self._answered(after), summary], after)
            search.checkpoints, search.committed_at = search.including(after), now

    def _checkpoint(self, before: Checkpoint, after: Checkpoint) -> Checkpoint:
        """`after`, in which the driver has done its part, with the archive and the search's own counts."""
        search = self.search
        # The first programs with a score, seeds as a rule, go to every island. So do the user's own.
        homes = {c.candidate_id: c.island if before.best_id and c.parent_id else None for c in self.screened}
        arrivals = {c.candidate_id: homes[c.candidate_id] for c in self.cases if c.score is not None}
        migrate = after.ledger.candidates % search.settings.search.migration_interval < len(self.screened)
        migrate &= not before.policies.relay.exploring(search.settings)
        usable = any(case.work or not case.reopens for case in self.cases)
        failing = before.ledger.usable and {
            is_failed_proposal(search.settings, c) for c in self.screened
        } == {True}
        return replace(
            after,
            reservation=self.reservation,
            islands=search.archive(self.number).admit(before.islands, arrivals, migrate=migrate),
            lessons=self._lessons or before.lessons,
            undistilled=counted(search, before, self.cases, postponed=not self._has_successor),
            unusable_streak=0 if usable else before.unusable_streak + (not failing),
            failures=before.failures.after(search.settings, self.screened, self.cases),
            stagnant=before.stagnant + 1
            if (after.best_id, after.front) == (before.best_id, before.front)
            else 0,
            reconsidering=0,
            ended=False,
        )

    def _answered(self, after: Checkpoint) -> list[Steering]:
        """The rows of the user's requests that took effect in this generation."""
        return list(self.guidance.requests)

    def _propose(self, slot: int, order: Order) -> Candidate | None:
        """Every proposal is journalled: a plug-in may be costly, and may never give the same code twice."""
        key = f"proposal/{candidate_id(self.number, slot)}"
        if (stored := self.journal.get(key)) is not None:
            return Candidate(**stored)
        assignment = assign(self.search, self.base, self.number, slot, order)
        assignment = replace(assignment, hints=self.guidance.hints)
        try:
            proposal = self.search.propose(assignment, self.journal, self.number)
        except LimitReached:
            return None
        texts = proposal.code, proposal.model, proposal.operator, proposal.description, proposal.fault
        if not all(isinstance(text, str | None) for text in texts):  # in the journal, it would be for good
            raise BadInput(f"The mutator {self.search.settings.mutator} must put only text in a Proposal.")
        candidate = Candidate(
            candidate_id=assignment.candidate_id,
            generation=self.number,
            slot=slot,
            parent_id=assignment.parent.candidate_id,
            island=assignment.island,
            code=proposal.code,
            model=proposal.model,
            operator=proposal.operator,
            description=proposal.description or "",
            screen_detail=proposal.fault,
        )
        self.journal.put(key, vars(candidate))
        return candidate

    @property
    def _has_successor(self) -> bool:
        """Whether every limit is expected to leave room for a generation that sees what this one learns."""
        settings = self.search.settings
        coming = settings.generation_size * (self.situation.lag + 1 + settings.lag)
        left = self.search.driver.pace(self.base).proposals_left.values()
        # Nothing is proposed after a generation that only reconsiders.
        return bool(self.reservation.proposals) and all(room > coming for room in left)

    def _distil(self) -> tuple[str, ...]:
        return distil(self.search, self.base, self.ask) if self._has_successor else ()

    def _revise(self) -> Revised | None:
        budget = self.situation.budget
        budget = replace(budget, candidates=budget.candidates if self._has_successor else 0)
        return self.search.driver.revise_aside(replace(self.situation, budget=budget))

    def _finishing(self) -> list[Future[Episode]]:
        """Start driving each episode to its end, on a thread of its own."""
        siblings, conference = Siblings(self.episodes), Conference(self.episodes)
        at_once = self.search.evaluations.workers.most_open(self.search.settings.lag + 1)

        def finish(episode: Episode) -> Episode:
            opener = self._opener(
                episode.brief.candidate_id, plan=episode.trial.plan, best=self.situation.best
            )
            with conference.attend(episode), ExitStack() as evaluation:
                with siblings.enter(episode, at_once):
                    steps = evaluation.enter_context(opener())
                    episode = drive(episode, steps, siblings, steps.pause, conference)
                    if episode.request is None:
                        evaluation.close()
                        return episode
                    steps.pause()  # it gives up its worker and its place, as it waits for later candidates
                return drive(conference.answer(episode), steps, siblings, steps.pause)

        return [spawn(partial(finish, episode), self._halted) for episode in self.episodes]

    def _opener(self, name: str, **options: Any) -> Callable[[], AbstractContextManager[Steps]]:
        code = self.search.codes[name]
        return self.search.opener(self.journal, self.number, name, code, limited=self.number > 0, **options)

    def _denied(self, name: str) -> bool:
        """Whether a case can be reopened. One that is later than `base` is undecided, even if committed."""
        case = self.situation.history.get(name)
        return self.situation.reopens and case is not None and case.denied

    def _parent_code(self, candidate: Candidate) -> str | None:
        return self.search.codes[candidate.parent_id] if candidate.parent_id else None
