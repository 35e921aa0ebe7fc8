"""Which generation starts when."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from itertools import count, takewhile

from evoalloc_core.base.errors import BadInput, Interrupted, TransientError
from evoalloc_core.base.journal import Journal
from evoalloc_core.base.threads import gather, spawn
from evoalloc_core.budget.reservation import Reservation
from evoalloc_core.search.additions import Additions
from evoalloc_core.search.checkpoint import Checkpoint, seen
from evoalloc_core.search.commits import Commit
from evoalloc_core.search.generation import Generation, verdicts_in
from evoalloc_core.search.reconsideration import Reconsideration
from evoalloc_core.search.search import Search
from evoalloc_core.search.seeds import Seeds, why_no_best
from evoalloc_core.search.sizing import Sizing
from evoalloc_core.search.steering import Guidance, Requests

Play = Callable[[Generation], None]

POLL_SECONDS = 0.2
"""Under `lag: auto`, for what nothing announces: the user's requests, and a cluster that has grown."""


class Schedule:
    """With a number for `lag`, up to `lag` + 1 generations run at once, and what each may use depends on no
    timing. With `auto`, one starts whenever the workers need it, and each is committed when it is ready."""

    def __init__(
        self,
        search: Search,
        journals: Callable[[int], Journal],
        commit_early: Commit,
        requests: Requests | None = None,
    ) -> None:
        self._search, self._journals, self._commit_early = search, journals, commit_early
        self._requests = requests or Requests()
        self._reservations = {kept.generation: kept.reservation for kept in search.checkpoints}
        self._running: dict[int, Future[None]] = {}

    def run(self, play: Play) -> str:
        """Have `play` take each generation through its tasks. Returns why the search stopped."""
        search = self._search
        search.committed_at = time.monotonic()
        if search.latest.generation < 0:
            play(
                Seeds(
                    search, self._journals(0), 0, search.latest, Reservation(), Guidance(), self._commit_early
                )
            )
        try:
            number = self._resume(play)
            while not isinstance(planned := self._reserve(number), str):
                self._start(play, number, planned)
                number += 1
        except Interrupted:
            gather(list(self._running.values()))  # they store what is in flight, and one may know the cause
            raise
        if search.latest.best_id is None:
            raise BadInput(why_no_best(search))
        return planned

    def _resume(self, play: Play) -> int:
        """Start what had begun under `lag: auto`, whatever the lag is now. Gives the next number."""
        search, latest = self._search, self._search.latest
        later = list(takewhile(lambda g: Reservation.load(self._journals(g)), count(latest.generation + 1)))
        search.begun = max(later, default=latest.generation)
        loaded = {g: Reservation.load(self._journals(g)) for g in sorted([*latest.unfinished, *later])}
        begun = {
            g: reservation for g, reservation in loaded.items() if reservation and not reservation.ordered
        }
        # One whose journal is lost ends with what it has committed.
        unfinished = {g: cases for g, cases in latest.unfinished.items() if g in begun}
        search.checkpoints = (*search.checkpoints[:-1], replace(latest, unfinished=unfinished))
        for number in begun:
            self._recall_verdicts(number)
        for number, reservation in begun.items():
            self._start(play, number, reservation, resumed=True)
        return max([latest.generation, *begun]) + 1

    def _recall_verdicts(self, number: int) -> None:
        for candidate in verdicts_in(self._journals(number)):
            self._search.screen.remember(candidate)
            self._search.similarity.remember(candidate)

    def _reserve(self, number: int) -> Reservation | str:
        """The next generation's reservation, or the reason that there is none."""
        search, journal = self._search, self._journals(number)
        search.meter.kept_dollars = search.driver.pace(search.latest).closing_dollars
        if saved := Reservation.load(journal):
            self._recall_verdicts(number)  # it has some if `_resume` stopped at a lost journal before it
            return saved
        if self._running and any(self._reservations[g].ordered == self._is_auto for g in self._running):
            self._await_commit(number - 1)  # a resume has changed the lag, and the two kinds do not mix
        planned = self._plan_when_wanted(number) if self._is_auto else self._plan_in_order(number)
        if not isinstance(planned, str):
            planned = replace(planned, hints=self._requests.waiting("hint") if planned.proposals else ())
            planned.save(journal)
        return planned

    def _plan_in_order(self, number: int) -> Reservation | str:
        """Its base is the oldest checkpoint that the lag allows, if later reservations leave it room."""
        search = self._search
        # After a resume with a longer lag, older checkpoints than the first are not to be had.
        oldest = max(0, number - 1 - search.settings.fixed_lag, search.checkpoints[0].generation)
        for earlier in range(oldest, number):
            since = [self._reservations[generation] for generation in range(earlier + 1, number)]
            sizing = Sizing(search, self._await_commit(earlier), since)
            planned = sizing.proposals(sizing.usual_size)
            if not isinstance(planned, str):
                break
        if isinstance(planned, str):
            planned = sizing.reconsideration(planned, self._journals(number)) or planned
        search.meter.check_running()  # that has waited for commits, so the user's requests are read after it
        if added := self._requests.waiting("add"):
            return Sizing(search, self._await_commit(number - 1)).additions(added) or planned
        return planned

    def _plan_when_wanted(self, number: int) -> Reservation | str:
        """Wait until the workers need more. A reason to stop holds only once nothing is under way."""
        search = self._search
        while True:
            search.demand.changed.clear()
            self._reap([g for g, future in self._running.items() if future.done()])
            search.meter.check_running()
            latest = search.latest
            others = [
                latest.outstanding(g, self._reservations[g])
                for g in self._running
                if not latest.has_committed(g)
            ]
            sizing = Sizing(search, latest, others)
            if (added := self._requests.waiting("add")) and (additions := sizing.additions(added)):
                return replace(additions, ordered=False, reflects=False)
            if wanted := search.demand.wanted(latest.ledger) or int(not self._running):
                if not isinstance(planned := sizing.proposals(wanted), str):
                    return _beside(others, planned, latest)
                if not self._running:
                    return sizing.reconsideration(planned, self._journals(number)) or planned
            search.demand.changed.wait(POLL_SECONDS)

    @property
    def _is_auto(self) -> bool:
        return self._search.settings.lag == "auto"

    def _start(self, play: Play, number: int, reservation: Reservation, *, resumed: bool = False) -> None:
        search, journal = self._search, self._journals(number)
        self._reservations[number] = reservation
        if reservation.ordered:
            base = self._await_commit(reservation.base)
        else:
            base = seen(journal, "mutate", search.latest)
            search.demand.expect(number, reservation.proposals, resumed=resumed)
        kind = Generation if reservation.proposals else Additions if reservation.added else Reconsideration
        guidance = self._requests.take(number, reservation)
        generation = kind(search, journal, number, base, reservation, guidance, self._commit_early)
        if reservation.ordered and not search.settings.fixed_lag:
            play(generation)
        else:
            self._running[number] = spawn(partial(self._play, play, generation), search.meter.halted)
            self._running[number].add_done_callback(lambda _: search.demand.changed.set())

    def _play(self, play: Play, generation: Generation) -> None:
        try:
            play(generation)
        except TransientError:  # its retries are used up, and later generations must not wait for it
            self._search.meter.halted.set()
            raise

    def _await_commit(self, generation: int) -> Checkpoint:
        self._reap([number for number in self._running if number <= generation])
        return self._search.checkpoint(generation)

    def _reap(self, numbers: list[int]) -> None:
        """Wait for these generations. If one has failed, wait for all, and raise."""
        for number in numbers:
            if self._running[number].exception():
                gather(list(self._running.values()))
            del self._running[number]


def _beside(others: list[Reservation], planned: Reservation, latest: Checkpoint) -> Reservation:
    """Out of order, with the failures to follow up and the turn to reflect that no other generation has."""
    taken = {name for other in others for name in other.follows_up}
    failures = [
        each.candidate_id for each in latest.policies.recovery.failures if each.candidate_id not in taken
    ]
    return replace(
        planned,
        ordered=False,
        follows_up=tuple(failures[: planned.proposals]),
        others_following_up=sum(bool(other.follows_up) for other in others),
        reflects=not any(other.reflects for other in others),
    )
