"""Which generation starts when, how large it is, and when the search stops."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from itertools import count

from evoalloc_core.base.errors import BadInput, Interrupted, TransientError
from evoalloc_core.base.journal import Journal
from evoalloc_core.base.threads import gather, spawn
from evoalloc_core.budget.limits import Budget
from evoalloc_core.budget.reservation import Reservation
from evoalloc_core.models.calls import recorded_calls
from evoalloc_core.search.additions import Additions
from evoalloc_core.search.checkpoint import Checkpoint
from evoalloc_core.search.failures import KEEPS_FAILING, unusable_limit
from evoalloc_core.search.generation import Generation
from evoalloc_core.search.noise.confirmation import CONFIRMATIONS
from evoalloc_core.search.noise.detection import evaluation_limit, nearly_reached, run_off_size
from evoalloc_core.search.noise.speedups import TIMED_CONFIRMATIONS
from evoalloc_core.search.reconsideration import Reconsideration, worth_reconsidering
from evoalloc_core.search.search import Search
from evoalloc_core.search.seeds import Seeds, repairs, why_no_best
from evoalloc_core.search.steering import Requests

LEAVES_BUDGET = ("max_candidates", "patience", "no_usable_proposals")
"""The reasons to stop after which what is left of the budget may go to denied candidates."""


class Schedule:
    """Runs up to `lag` + 1 generations at once. Which results each may use depends on no timing."""

    def __init__(
        self, search: Search, journals: Callable[[int], Journal], requests: Requests | None = None
    ) -> None:
        self._search, self._journals, self._requests = search, journals, requests or Requests()
        self._reservations = {kept.generation: kept.reservation for kept in search.checkpoints}
        # After a resume with a longer lag, older checkpoints than these are not to be had.
        self._oldest = max(0, search.checkpoints[0].generation)
        self._running: dict[int, Future[None]] = {}

    def run(self, play: Callable[[Generation], None]) -> str:
        """Have `play` take each generation through its tasks. Returns why the search stopped."""
        search = self._search
        if search.latest.generation < 0:
            play(Seeds(search, self._journals(0), 0, search.latest, Reservation()))
        number = search.latest.generation + 1
        search.begun = next(g for g in count(number) if not Reservation.load(self._journals(g))) - 1
        try:
            while not isinstance(upcoming := self._reserve(number), str):
                if search.settings.lag:
                    self._running[number] = spawn(partial(self._play, play, upcoming), search.meter.halted)
                else:
                    play(upcoming)
                number += 1
        except Interrupted:
            gather(list(self._running.values()))  # they store what is in flight, and one may know the cause
            raise
        if search.latest.best_id is None:
            raise BadInput(why_no_best(search))
        return upcoming

    def _play(self, play: Callable[[Generation], None], generation: Generation) -> None:
        try:
            play(generation)
        except TransientError:  # its retries are used up, and later generations must not wait for it
            self._search.meter.halted.set()
            raise

    def _reserve(self, number: int) -> Generation | str:
        """The next generation, or the reason that there is none."""
        search, journal = self._search, self._journals(number)
        search.meter.kept_dollars = search.driver.pace(search.latest).closing_dollars
        if (reservation := Reservation.load(journal)) is None:
            planned = self._plan(number)  # it waits for commits, so the user's requests are read after it
            search.meter.check_running()
            if isinstance(planned := self._additions(number) or planned, str):
                return planned
            hints = self._requests.waiting("hint") if planned.proposals else ()
            (reservation := replace(planned, hints=hints)).save(journal)
        self._reservations[number] = reservation
        kind = Generation if reservation.proposals else Additions if reservation.added else Reconsideration
        base = self._await_commit(reservation.base)
        return kind(search, journal, number, base, reservation, self._requests.take(number, reservation))

    def _plan(self, number: int) -> Reservation | str:
        """Size a generation's reservation, or give the reason to stop.

        Its base is the oldest checkpoint that the lag allows and whose later reservations leave it room.
        """
        search, reason = self._search, ""
        for earlier in range(max(self._oldest, number - 1 - search.settings.lag), number):
            base = self._await_commit(earlier)
            since = (self._reservations[generation] for generation in range(earlier + 1, number))
            budget, repeats = self._budget(base, *since)
            rest = budget.reserving(Reservation(confirmations=repeats))
            if reason := self._stop_reason(base, self._room(base, budget)):
                if earlier == number - 1 and reason in LEAVES_BUDGET:
                    return self._reconsider(base, rest, repeats) or reason
                continue
            left = self._room(base, rest)
            if search.allocator.brood > 1:  # only the winner among them is evaluated
                return Reservation(min(search.allocator.brood, left["max_candidates"]), 1, repeats, earlier)
            size = min(search.settings.generation_size, *left.values())
            return Reservation(size, size, repeats, earlier)
        return reason

    def _budget(self, base: Checkpoint, *since: Reservation) -> tuple[Budget, int]:
        """What is left, less any run-off. If scores are noisy, also how much of that is for confirming."""
        search = self._search
        run_off = Reservation(confirmations=run_off_size(search, base))
        budget = search.driver.budget(base).reserving(*since, run_off)
        most = TIMED_CONFIRMATIONS if search.plan.timing else CONFIRMATIONS
        return budget, budget.evaluations_left(2 * most) // 2 if base.noisy else 0

    def _additions(self, number: int) -> Reservation | None:
        """A generation of the programs that the user has added, as far as the limits on evaluation allow."""
        search = self._search
        if not (waiting := self._requests.waiting("add")):
            return None
        budget, repeats = self._budget(self._await_commit(number - 1))
        room = budget.reserving(Reservation(confirmations=repeats)).evaluations_left(len(waiting))
        if not room or search.meter.reached(spends_tokens=search.settings.solver.enabled):
            return None
        return Reservation(0, room, repeats, number - 1, added=waiting[:room])

    def _reconsider(self, base: Checkpoint, budget: Budget, repeats: int) -> Reservation | None:
        """A generation of denied candidates, if a limit on evaluation has room and any is worth it."""
        search, journal = self._search, self._journals(base.generation + 1)
        if base.ended or evaluation_limit(search) is None:
            return None
        room = 0 if self._metered(base) else budget.evaluations_left(search.settings.generation_size)
        chosen = tuple(worth_reconsidering(search, base, journal)[:room]) if room else ()
        if not chosen and not recorded_calls(journal):  # if it asked a model, that must be committed
            return None
        return Reservation(0, len(chosen), repeats, base.generation, chosen)

    def _room(self, base: Checkpoint, budget: Budget) -> dict[str, int]:
        """For each limit but that on time, how many more slots it allows."""
        if base.best_id is None and not self._search.archive(base.generation).nearest_to_feasible():
            return budget.left() | {
                "seed_repairs": min(2, max(0, repairs(self._search) - budget.spent.candidates))
            }
        pace = self._search.driver.pace(base)
        pace = replace(pace, closing_work=pace.closing_work + run_off_size(self._search, base))
        return budget.left() | pace.affordable(budget.spent.candidates)

    def _await_commit(self, generation: int) -> Checkpoint:
        for number in [n for n in self._running if n <= generation]:
            if self._running[number].exception():
                gather(list(self._running.values()))
            del self._running[number]
        return self._search.checkpoint(generation)

    def _stop_reason(self, base: Checkpoint, left: dict[str, int]) -> str:
        search, limits = self._search, self._search.settings
        reasons = {
            KEEPS_FAILING: base.keeps_failing(limits),
            "target": limits.target is not None
            and not search.plan.beats(limits.target, search.score(base.best_id)),
            **{name: room == 0 for name, room in left.items()},
            "patience": limits.patience is not None and base.stagnant >= limits.patience,
            "no_usable_proposals": base.unusable_streak >= unusable_limit(limits),
        }
        return next((name for name, reached in reasons.items() if reached), self._metered(base))

    def _metered(self, base: Checkpoint) -> str:
        """The limit on time, tokens or money that allows no further generation, if any."""
        return self._search.meter.reached() or nearly_reached(self._search, base) or ""
