"""Which generation starts when, how large it is, and when the search stops."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from itertools import count

from evoalloc_core.base.errors import SEED_FAILED, BadInput
from evoalloc_core.base.journal import Journal
from evoalloc_core.base.threads import gather, spawn
from evoalloc_core.budget.ledger import Budget
from evoalloc_core.search.checkpoint import Checkpoint
from evoalloc_core.search.generation import Generation
from evoalloc_core.search.noise.confirmation import CONFIRMATIONS
from evoalloc_core.search.noise.detection import kept_for_final, nearly_reached
from evoalloc_core.search.search import Search
from evoalloc_core.search.seeds import Seeds, repairs, seed_failure

BARREN_LIMIT = 5
RESERVATION = "reservation"
"""The journal key under which a generation's size is fixed, so that it stands when limits are raised."""


class Schedule:
    """Runs up to `lag` + 1 generations at once. What each sees depends on no timing."""

    def __init__(self, search: Search, journals: Callable[[int], Journal]) -> None:
        self._search, self._journals = search, journals
        self._sizes = {kept.generation: kept.size for kept in search.checkpoints}
        self._spares = {kept.generation: kept.spare for kept in search.checkpoints}
        # After a resume with a longer lag, older checkpoints than these are not to be had.
        self._oldest = max(0, search.checkpoints[0].generation)
        self._flying: dict[int, Future[None]] = {}

    def run(self, play: Callable[[Generation], None]) -> str:
        """Have `play` take each generation through its stages. Returns why the search stopped."""
        search = self._search
        if search.latest.generation < 0:
            play(Seeds(search, self._journals(0), 0, search.latest, len(search.problem.seeds)))
        number = search.latest.generation + 1
        search.begun = next(g for g in count(number) if not self._journals(g).get(RESERVATION)) - 1
        while not isinstance(upcoming := self._reserve(number), str):
            if search.settings.lag:
                self._flying[number] = spawn(partial(play, upcoming), search.meter.halted)
            else:
                play(upcoming)
            number += 1
        if search.latest.best_id is None:
            tried = ", and no proposal mended it" if search.latest.ledger.candidates else ""
            raise BadInput(f"{SEED_FAILED}{tried}. Mend it or the evaluator.\n{seed_failure(search)}")
        return upcoming

    def _reserve(self, number: int) -> Generation | str:
        """The next generation, or the reason that there is none."""
        journal = self._journals(number)
        if (reserved := journal.get(RESERVATION)) is None:
            if isinstance(planned := self._plan(number), str):
                return planned
            journal.put(RESERVATION, reserved := planned)
        seen, size, spare = self._land(reserved["seen"]), reserved["size"], reserved["spare"]
        self._sizes[number], self._spares[number] = size, spare
        return Generation(self._search, journal, number, seen, size, reserved.get("slots"), spare)

    def _plan(self, number: int) -> dict[str, int] | str:
        """It starts from the oldest checkpoint that the lag allows and that leaves it room.

        Where the units reserved since then leave none, it waits for their refunds.
        """
        search, reason = self._search, ""
        for base in range(max(self._oldest, number - 1 - search.settings.lag), number):
            seen = self._land(base)
            budget = self._unreserved(seen, range(base + 1, number))
            if reason := self._stop_reason(seen, self._room(seen, budget)):
                continue
            spare = budget.evaluations_left(2 * CONFIRMATIONS) // 2 if seen.noisy else 0
            left = self._room(seen, budget.reserving(0, spare))
            size = min(search.settings.generation_size, *left.values())
            plan = {"seen": base, "size": size, "spare": spare}
            if (brood := search.allocator.brood) > 1:
                plan |= {"size": 1, "slots": min(brood, left["max_candidates"])}
            return plan
        return reason

    def _unreserved(self, seen: Checkpoint, flying: range) -> Budget:
        repeats = sum(self._spares[g] for g in flying) + kept_for_final(self._search, seen)
        reserved = sum(self._sizes[g] for g in flying)
        budget = self._search.budget(seen).reserving(reserved, repeats)
        proposed = budget.spent.candidates + reserved * (self._search.allocator.brood - 1)
        return replace(budget, spent=replace(budget.spent, candidates=proposed))

    def _room(self, seen: Checkpoint, budget: Budget) -> dict[str, int]:
        """For each limit on counts, how many more slots it allows."""
        if seen.best_id is None:
            return budget.left() | {
                "seed_repairs": min(2, max(0, repairs(self._search) - budget.spent.candidates))
            }
        return budget.left()

    def _land(self, generation: int) -> Checkpoint:
        """Wait until this generation is committed."""
        for number in [n for n in self._flying if n <= generation]:
            if self._flying[number].exception():
                gather(list(self._flying.values()))
            del self._flying[number]
        return self._search.checkpoint(generation)

    def _stop_reason(self, seen: Checkpoint, left: dict[str, int]) -> str:
        search, limits = self._search, self._search.settings
        reasons = {
            "target": limits.target is not None
            and not search.plan.beats(limits.target, search.score(seen.best_id)),
            **{name: room == 0 for name, room in left.items()},
            "patience": limits.patience is not None and seen.stagnant >= limits.patience,
            "no_usable_proposals": seen.barren >= BARREN_LIMIT,
        }
        metered = search.meter.reached() or nearly_reached(search, seen) or ""
        return next((name for name, reached in reasons.items() if reached), metered)
