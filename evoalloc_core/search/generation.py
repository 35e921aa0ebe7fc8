"""One generation, as the work of its five tasks.

Each can be run again, after a failure or in a resumed run. It finds in the journal whatever was paid for,
derives the rest, and changes this object only once it has succeeded.
"""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from evoalloc_core.allocation.brief import brief_of
from evoalloc_core.allocation.cases import CaseSource
from evoalloc_core.allocation.consolidation import Revised
from evoalloc_core.allocation.driver import drive
from evoalloc_core.allocation.episode import Episode
from evoalloc_core.allocation.outcome import rows_of
from evoalloc_core.base.errors import Interrupted, TransientError
from evoalloc_core.base.journal import Journal
from evoalloc_core.base.threads import fan_out, gather, spawn
from evoalloc_core.budget.ledger import Ledger
from evoalloc_core.budget.reservation import Reservation
from evoalloc_core.evaluation.cache import Steps
from evoalloc_core.models.calls import recorded_calls
from evoalloc_core.records.tables import Candidate, Case, GenerationSummary, LlmCall, Notice, Row, Steering
from evoalloc_core.search.arrivals import arrivals
from evoalloc_core.search.checkpoint import Checkpoint, seen
from evoalloc_core.search.commits import Commit, Commits, Results
from evoalloc_core.search.failures import is_failed_proposal
from evoalloc_core.search.finishing import finishing
from evoalloc_core.search.lessons import counted
from evoalloc_core.search.orders import Orders
from evoalloc_core.search.policy_update import update_policies
from evoalloc_core.search.proposing import proposed
from evoalloc_core.search.reflection import Reflection
from evoalloc_core.search.search import Search
from evoalloc_core.search.settling import settled
from evoalloc_core.search.steering import Guidance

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
        guidance: Guidance,
        commit_early: Commit,
    ) -> None:
        self.search, self.journal, self.number = search, journal, number
        self.base, self.reservation, self.guidance = base, reservation, guidance
        self.known = base
        self.ask = search.gateway.bind(journal, number)
        self.situation = search.driver.situation(number, base, self.ask)
        self.orders: Orders | None = None
        self.proposed: list[Candidate] = []
        self.screened: list[Candidate] = []
        self.episodes: list[Episode] = []
        self._early, self._last = Results(), Results()
        """Those that are committed ahead of a straggler, and the rest."""
        self._commits = Commits(search, number, reservation, self.ask, commit_early)
        self._lessons: tuple[str, ...] = ()
        self._revised: Revised | None = None
        self._deciding_seconds = 0.0
        self._halted = search.meter.halted
        self._began = time.monotonic()

    @property
    def passed(self) -> list[Candidate]:
        return [candidate for candidate in self.screened if candidate.screen == "passed"]

    @property
    def cases(self) -> list[Case]:
        return [*self._early.cases, *self._last.cases]

    def mutate(self) -> None:
        orders = Orders(self.search, self.base, self.number, self.reservation)

        def propose(slot: int) -> Candidate | None:
            candidate = proposed(self.search, self.journal, orders, slot, self.guidance.hints)
            self.search.demand.proposed(self.number, slot)
            return candidate

        slots: Sequence[int] = range(len(orders.slots))
        if self.journal.get(VERDICTS):  # a slot that a limit left empty is too late for the screen
            slots = [candidate.slot for candidate in verdicts_in(self.journal)]
        made = fan_out(propose, slots, self._halted)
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
        distilling = spawn(self._reflection.lessons, self._halted)
        revising = spawn(self._reflection.revision, self._halted)
        episodes, early = self._finishing(), Results()
        everything, left = list[Future[Any]]([*episodes.values(), distilling, revising]), dict(episodes)
        groups = () if self.reservation.ordered else arrivals(self.journal, episodes, distilling, revising)
        try:
            for names in groups:
                early += self._committed_early(gather([left.pop(name) for name in names]), early, len(left))
        except (Interrupted, TransientError):
            gather(everything)  # what is in flight reaches the journal, and one may know the cause
            raise
        gather(everything)
        cases, rows = self._settled(gather(list(left.values())), early, 0)
        rest = [candidate for candidate in self.screened if candidate not in early.candidates]
        self._early, self._last = early, Results(rest, cases, rows)
        self.search.demand.committing(self.number, self._last.slots)
        self._lessons, self._revised = distilling.result(), revising.result()
        self._deciding_seconds = sum(future.result().seconds for future in episodes.values())

    def consolidate(self, source_of: Callable[[Sequence[Case]], CaseSource], commit: Commit) -> None:
        """Learn and commit, in turn. `source_of` gives the run's cases, given those not yet committed."""
        search, last = self.search, self._last
        with search.consolidating.take(self.number, in_order=self.reservation.ordered):
            if (before := search.latest).has_committed(self.number):
                return
            after, rows = self._commits.including(before, last, source_of(last.cases), self._revised)
            calls, now = recorded_calls(self.journal), time.monotonic()
            # Out of order, an older generation may have been running since before this one began.
            seconds = now - max(self._began if self.reservation.ordered else 0, search.committed_at)
            after = self._checkpoint(before, self._timed(after, calls, seconds))
            if self.orders:
                paid = [*self._early.rows, *last.rows, *calls]
                after, choices = update_policies(search, after, self.orders, self.screened, paid)
                rows += choices
            lessons = [Notice(generation=self.number, kind="lesson", text=text) for text in self._lessons]
            best = self._commits.best_score(after, self.cases, self.base, self.known)
            summary = GenerationSummary(
                generation=self.number, status="completed", best_score=best, seconds=seconds
            )
            commit([*rows, *lessons, *calls, *self._answered(after), summary], after)
            search.checkpoints, search.committed_at = search.including(after), now
        search.demand.committed(self.number, last.slots)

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
        self, finished: Sequence[Episode], early: Results, later: int
    ) -> tuple[list[Case], list[Row]]:
        """Their cases and rows. They share the reservation with the `early` cases and `later` episodes."""
        reserved = self.reservation.episodes + self.reservation.confirmations
        reserved -= later + sum(math.ceil(case.work - 1e-9) for case in early.cases)
        return settled(self.search, self.known, finished, reserved, self._opener)

    def _committed_early(self, finished: Sequence[Episode], early: Results, later: int) -> Results:
        """Commit these ahead of the `later` episodes, unless an earlier attempt has."""
        search, names = self.search, [episode.brief.candidate_id for episode in finished]
        candidates = [each for each in self.screened if each.candidate_id in names]
        if cases := list(filter(None, map(search.driver.history_of(search.latest).get, names))):
            results = Results(candidates, cases, [row for each in finished for row in rows_of(each)])
        else:
            results = Results(candidates, *self._settled(finished, early, later))
            search.demand.committing(self.number, results.slots)
            self._commits.early(results)
        search.demand.committed(self.number, results.slots)
        return results

    def _timed(self, after: Checkpoint, calls: Sequence[LlmCall], seconds: float) -> Checkpoint:
        """With the generation's requests and its time in the ledger."""
        waited = self.search.waiting.within(seconds, Ledger().after(calls).proposal_seconds)
        throttled = any(call.status == "rate_limit" for call in calls)  # more at once would be no faster
        avoidable = self.reservation.ordered and self.reservation.proposals and not throttled
        ledger = after.ledger.after(calls).plus(
            allocator_seconds=self._deciding_seconds,
            seconds=seconds,
            waiting_seconds=waited if avoidable else 0,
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
        return replace(
            after,
            lessons=self._lessons or before.lessons,
            undistilled=counted(search, before, self.cases, postponed=self._reflection.postpones_lessons),
            unusable_streak=0 if usable else before.unusable_streak + share * (not failing),
            failures=before.failures.after(search.settings, self.screened, self.cases),
            stagnant=0 if leads and not after.stagnant else after.stagnant + share,
            reconsidering=0,
            ended=False,
        )

    def _answered(self, after: Checkpoint) -> list[Steering]:
        """The rows of the user's requests that took effect in this generation."""
        return list(self.guidance.requests)

    @property
    def _reflection(self) -> Reflection:
        return Reflection(self.search, self.reservation, self.known, self.situation)

    def _finishing(self) -> dict[str, Future[Episode]]:
        return finishing(
            self.search, self.journal, self.episodes, self._opener, ordered=self.reservation.ordered
        )

    def _opener(self, name: str, **options: Any) -> Callable[[], AbstractContextManager[Steps]]:
        code = self.search.codes[name]
        return self.search.opener(self.journal, self.number, name, code, limited=self.number > 0, **options)

    def _denied(self, name: str) -> bool:
        """Whether a case can be reopened. One that is later than `base` is undecided, even if committed."""
        case = self.situation.history.get(name)
        return self.situation.reopens and case is not None and case.denied

    def _parent_code(self, candidate: Candidate) -> str | None:
        return self.search.codes[candidate.parent_id] if candidate.parent_id else None
