"""One generation, as the work of its five tasks.

Each can be run again, after a failure or in a resumed run. It finds in the journal whatever was paid for,
derives the rest, and changes this object only once it has succeeded.
"""

import math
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
from evoalloc_core.allocation.outcome import rows_of
from evoalloc_core.allocation.siblings import Siblings
from evoalloc_core.base.errors import BadInput, Interrupted, TransientError
from evoalloc_core.base.journal import Journal
from evoalloc_core.base.threads import fan_out, gather, spawn
from evoalloc_core.budget.ledger import Ledger
from evoalloc_core.budget.meter import LimitReached
from evoalloc_core.budget.reservation import Reservation
from evoalloc_core.evaluation.cache import Steps
from evoalloc_core.models.calls import recorded_calls
from evoalloc_core.proposal.policy.state import Order
from evoalloc_core.records.tables import Candidate, Case, GenerationSummary, LlmCall, Notice, Row, Steering
from evoalloc_core.search.arrivals import arrivals, is_gain
from evoalloc_core.search.checkpoint import Checkpoint, seen
from evoalloc_core.search.failures import is_failed_proposal
from evoalloc_core.search.lessons import are_due, counted, distil
from evoalloc_core.search.orders import Orders, assign, candidate_id
from evoalloc_core.search.policy_update import update_policies
from evoalloc_core.search.search import Search
from evoalloc_core.search.settling import settled
from evoalloc_core.search.steering import Guidance

Commit = Callable[[Sequence[Row], Checkpoint], None]
VERDICTS = "screened"


def verdicts_in(journal: Journal) -> list[Candidate]:
    """Under `lag: auto`: a generation's candidates, once it has screened them."""
    return [Candidate(**each) for each in (journal.get(VERDICTS) or {}).get("candidates", ())]


class Generation:
    """Parents go by the checkpoint `base`, and decisions by `known`, which is later under `lag: auto`."""

    def __init__(
        self,
        search: Search,
        journal: Journal,
        number: int,
        base: Checkpoint,
        reservation: Reservation,
        guidance: Guidance | None = None,
        commit_early: Commit = lambda rows, checkpoint: None,
    ) -> None:
        self.search, self.journal, self.number = search, journal, number
        self.base, self.reservation, self.guidance = base, reservation, guidance or Guidance()
        self.known, self._commit = base, commit_early
        self.ask = search.gateway.bind(journal, number)
        self.situation = search.driver.situation(number, base, self.ask)
        self.orders: Orders | None = None
        self.proposed: list[Candidate] = []
        self.screened: list[Candidate] = []
        self.episodes: list[Episode] = []
        self.cases: list[Case] = []
        self.rows: list[Row] = []
        self._early = 0
        """How many of the cases are committed ahead of the rest. `rows` are those of the rest."""
        self._early_rows: list[Row] = []
        self._lessons: tuple[str, ...] = ()
        self._revised: Revised | None = None
        self._deciding_seconds = 0.0
        self._halted = search.meter.halted
        self._began = time.monotonic()

    @property
    def passed(self) -> list[Candidate]:
        return [candidate for candidate in self.screened if candidate.screen == "passed"]

    def mutate(self) -> None:
        orders = Orders(self.search, self.base, self.number, self.reservation)

        def propose(slot: int) -> Candidate | None:
            candidate = self._propose(slot, orders.slots[slot])
            self.search.demand.proposed(self.number, slot)
            return candidate

        made = fan_out(propose, range(len(orders.slots)), self._halted)
        self.orders, self.proposed = orders, [candidate for candidate in made if candidate]

    def screen(self) -> None:
        search, ordered = self.search, self.reservation.ordered
        with search.screening.take(self.number, in_order=ordered):
            self.screened = self.screened or verdicts_in(self.journal) or self._verdicts()
            if not (ordered or self.journal.get(VERDICTS)):  # they depend on which generations came first
                self.journal.put(VERDICTS, {"candidates": list(map(vars, self.screened))})
        search.demand.finished(
            self.number, {*range(self.reservation.proposals)} - {c.slot for c in self.passed}
        )

    def allocate(self) -> None:
        """Drive each episode up to its first evaluation. One that reopens with results is past that."""
        if not self.reservation.ordered:  # results have come in while the model was writing
            self.known = seen(self.journal, "allocate", self.search.latest)
            self.situation = self.search.driver.situation(self.number, self.known, self.ask)
        self.episodes = self._opened()

    def evaluate(self) -> None:
        """Drive each episode to its end. Lessons and revisions are asked for meanwhile.

        Under `lag: auto`, those that end before the others are committed at once.
        """
        distilling = spawn(self._distil, self._halted)
        revising = spawn(self._revise, self._halted)
        left, early, self._early_rows = self._finishing(), list[Case](), []
        everything = list[Future[Any]]([*left.values(), distilling, revising])
        groups = () if self.reservation.ordered else arrivals(self.journal, dict(left), distilling, revising)
        try:
            for names in groups:
                early += self._commit_early(gather([left.pop(name) for name in names]), early, len(left))
        except (Interrupted, TransientError):
            gather(everything)  # what is in flight reaches the journal, and one may know the cause
            raise
        gather(everything)
        cases, self.rows = self._settled(gather(list(left.values())), early, 0)
        self.cases, self._early = [*early, *cases], len(early)
        self.search.demand.committing(self.number, self._last_slots)
        self._lessons, self._revised = distilling.result(), revising.result()
        self._deciding_seconds = sum(episode.seconds for episode in gather(everything[:-2]))

    def consolidate(self, source_of: Callable[[Sequence[Case]], CaseSource], commit: Commit) -> None:
        """Learn and commit, in turn. `source_of` gives the run's cases, given those not yet committed."""
        search = self.search
        with search.consolidating.take(self.number, in_order=self.reservation.ordered):
            if (before := search.latest).has_committed(self.number):
                return
            early, cases = {c.candidate_id for c in self.cases[: self._early]}, self.cases[self._early :]
            rows = [*(each for each in self.screened if each.candidate_id not in early), *self.rows]
            after, learned = search.driver.consolidate(
                before, cases, rows, self.ask, source_of(cases), self._revised, generation=self.number
            )
            calls, now = recorded_calls(self.journal), time.monotonic()
            seconds = now - max(self._began, search.committed_at)
            after = self._checkpoint(before, self._timed(self._admitted(before, after, rows), calls, seconds))
            if self.orders:
                paid = [*self._early_rows, *rows, *calls]
                after, choices = update_policies(search, after, self.orders, self.screened, paid)
                rows += choices
            lessons = [Notice(generation=self.number, kind="lesson", text=text) for text in self._lessons]
            summary = GenerationSummary(
                generation=self.number,
                status="completed",
                best_score=self._best_score(after),
                seconds=seconds,
            )
            commit([*cases, *rows, *learned, *lessons, *calls, *self._answered(after), summary], after)
            search.checkpoints, search.committed_at = search.including(after), now
        search.demand.committed(self.number, self._last_slots)

    @property
    def _last_slots(self) -> set[int]:
        return {each.slot for each in self.screened} - {case.slot for case in self.cases[: self._early]}

    def _verdicts(self) -> list[Candidate]:
        search = self.search
        checked = [search.screen.check(c, self._parent_code(c), self._denied) for c in self.proposed]
        return search.similarity.check(
            checked, self.ask, self._halted, lambda name: self._denied(search.screen.latest(name))
        )

    def _opened(self) -> list[Episode]:
        briefs = [brief_of(candidate, self._parent_code(candidate)) for candidate in self.passed]
        proposing = (call for call in recorded_calls(self.journal) if call.role == "propose")
        situation = replace(self.situation, proposal_tokens=Ledger().after(proposing).tokens)
        opened = self.search.driver.open(situation, briefs)
        return fan_out(lambda each: each if each.trial.results else drive(each), opened, self._halted)

    def _settled(
        self, finished: Sequence[Episode], earlier: Sequence[Case], later: int
    ) -> tuple[list[Case], list[Row]]:
        """Their cases and rows. They share the reservation with the `earlier` cases and `later` episodes."""
        reserved = self.reservation.episodes + self.reservation.confirmations
        reserved -= later + sum(math.ceil(case.work - 1e-9) for case in earlier)
        return settled(self.search, self.known, finished, reserved, self._opener)

    def _commit_early(self, finished: Sequence[Episode], earlier: Sequence[Case], later: int) -> list[Case]:
        """Commit these ahead of the `later` episodes, unless an earlier attempt has. Gives their cases."""
        search, names = self.search, [episode.brief.candidate_id for episode in finished]
        slots = [episode.brief.slot for episode in finished]
        if search.latest.unfinished.get(self.number, 0) > len(earlier):
            search.demand.committed(self.number, slots)
            self._early_rows += [row for each in finished for row in rows_of(each)]
            return list(filter(None, map(search.history.get, names)))
        cases, rows = self._settled(finished, earlier, later)
        rows = [*(each for each in self.screened if each.candidate_id in names), *rows]
        search.demand.committing(self.number, slots)
        with search.consolidating.take(self.number, in_order=False):
            before = search.latest
            after, learned = search.driver.consolidate(
                before, cases, rows, self.ask, revised=Revised(), generation=self.number, early=True
            )
            after = self._admitted(before, after, rows)
            self._commit([*cases, *rows, *learned], after)
            search.checkpoints = search.including(after)
        search.demand.committed(self.number, slots)
        self._early_rows += rows
        return cases

    def _admitted(self, before: Checkpoint, after: Checkpoint, rows: Sequence[Row]) -> Checkpoint:
        """`after`, in which the driver has done its part, with the candidates of `rows` in the archive."""
        search, fresh = self.search, [row for row in rows if isinstance(row, Candidate)]
        # The first programs with a score, seeds as a rule, go to every island. So do the user's own.
        homes = {c.candidate_id: c.island if before.best_id and c.parent_id else None for c in fresh}
        scored = {name: home for name, home in homes.items() if search.score(name) is not None}
        migrate = after.ledger.candidates % search.settings.search.migration_interval < len(fresh)
        migrate &= not before.policies.relay.exploring(search.settings)
        return replace(
            after,
            reservation=self.reservation,
            islands=search.archive(after).admit(before.islands, scored, migrate=migrate),
            stagnant=before.stagnant if (after.best_id, after.front) == (before.best_id, before.front) else 0,
        )

    def _timed(self, after: Checkpoint, calls: Sequence[LlmCall], seconds: float) -> Checkpoint:
        """With the generation's requests and its time in the ledger."""
        waited = self.search.waiting.within(seconds, Ledger().after(calls).proposal_seconds)
        ledger = after.ledger.after(calls).plus(
            allocator_seconds=self._deciding_seconds,
            seconds=seconds,
            waiting_seconds=waited if self.reservation.ordered and self.reservation.proposals else 0,
        )
        return replace(after, ledger=ledger)

    def _checkpoint(self, before: Checkpoint, after: Checkpoint) -> Checkpoint:
        """`after`, with the counts that the search keeps of whole generations."""
        search, share = self.search, self.search.share_of_generation(self.reservation)
        usable = any(case.work or not case.reopens for case in self.cases)
        failing = before.ledger.usable and {
            is_failed_proposal(search.settings, c) for c in self.screened
        } == {True}
        leads = any(case.candidate_id in (after.best_id, *after.front) for case in self.cases)
        asked = self._reflects and (self.reservation.ordered or are_due(search, self.known))
        return replace(
            after,
            lessons=self._lessons or before.lessons,
            undistilled=counted(search, before, self.cases, postponed=not asked),
            unusable_streak=0 if usable else before.unusable_streak + share * (not failing),
            failures=before.failures.after(search.settings, self.screened, self.cases),
            stagnant=0 if leads and not after.stagnant else after.stagnant + share,
            reconsidering=0,
            ended=False,
        )

    def _best_score(self, after: Checkpoint) -> float | None:
        """Of this and earlier generations. Out of order, it is the best that this one knows of."""
        search = self.search
        if (best := search.history.get(after.best_id)) is None or best.generation <= self.number:
            return search.score(after.best_id)
        own = [case for case in self.cases if case.confirmations or not after.noisy]
        line = [*own, search.history.get(self.base.best_id), search.history.get(self.known.best_id)]
        scores = (c.score for c in line if c and c.generation <= self.number and c.score is not None)
        return max(scores, key=lambda score: search.plan.sign * score, default=None)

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
    def _reflects(self) -> bool:
        """Whether it is the one to ask, and the limits leave room for a generation that sees the answer."""
        settings, reservation = self.search.settings, self.reservation
        size = settings.generation_size if reservation.ordered else reservation.proposals
        coming = size * (self.situation.lag + 1 + settings.fixed_lag)
        left = self.search.driver.pace(self.known).proposals_left.values()
        # Nothing is proposed after a generation that only reconsiders.
        return reservation.reflects and bool(reservation.proposals) and all(room > coming for room in left)

    def _distil(self) -> tuple[str, ...]:
        return distil(self.search, self.known, self.ask) if self._reflects else ()

    def _revise(self) -> Revised | None:
        budget = self.situation.budget
        budget = replace(budget, candidates=budget.candidates if self._reflects else 0)
        # Of the generations that overlap only one revises, so the next to do so has seen its result.
        in_turn = self.number % (self.situation.lag + 1) == 0
        its_turn = in_turn if self.reservation.ordered else self.reservation.reflects
        return self.search.driver.revise_aside(replace(self.situation, budget=budget), its_turn=its_turn)

    def _finishing(self) -> dict[str, Future[Episode]]:
        """Start driving each episode to its end, on a thread of its own."""
        # Siblings that race wait for each other, so under `lag: auto` a straggler would hold them back.
        siblings = Siblings(self.episodes if self.reservation.ordered else ())
        conference, demand = Conference(self.episodes), self.search.demand
        at_once = self.search.evaluations.workers.most_open(self.search.settings.fixed_lag + 1)

        def finish(episode: Episode) -> Episode:
            opener = self._opener(
                episode.brief.candidate_id, plan=episode.trial.plan, best=self.situation.best
            )
            with conference.attend(episode), ExitStack() as evaluation:
                with siblings.enter(episode, at_once):
                    steps = evaluation.enter_context(opener())
                    demand.arrived(self.number, episode.brief.slot)
                    episode = drive(episode, steps, siblings, steps.pause, conference)
                    if episode.request is None:
                        evaluation.close()
                        return episode
                    steps.pause()  # it gives up its worker and its place, as it waits for later candidates
                return drive(conference.answer(episode), steps, siblings, steps.pause)

        def finish_and_report(episode: Episode) -> Episode:
            episode = finish(episode)
            if not (self.reservation.ordered or self.known.noisy) and is_gain(episode):
                demand.committing(self.number, [episode.brief.slot])
            demand.finished(self.number, [episode.brief.slot])
            return episode

        return {
            each.brief.candidate_id: spawn(partial(finish_and_report, each), self._halted)
            for each in self.episodes
        }

    def _opener(self, name: str, **options: Any) -> Callable[[], AbstractContextManager[Steps]]:
        code = self.search.codes[name]
        return self.search.opener(self.journal, self.number, name, code, limited=self.number > 0, **options)

    def _denied(self, name: str) -> bool:
        """Whether a case can be reopened. One that is later than `base` is undecided, even if committed."""
        case = self.situation.history.get(name)
        return self.situation.reopens and case is not None and case.denied

    def _parent_code(self, candidate: Candidate) -> str | None:
        return self.search.codes[candidate.parent_id] if candidate.parent_id else None
