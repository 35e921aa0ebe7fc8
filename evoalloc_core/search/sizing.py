"""How large a generation may be within the run's limits, and why there may be none."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from evoalloc_core.base.journal import Journal
from evoalloc_core.budget.limits import Budget
from evoalloc_core.budget.pacing import Pace
from evoalloc_core.budget.reservation import Reservation
from evoalloc_core.models.calls import recorded_calls
from evoalloc_core.search.checkpoint import Checkpoint
from evoalloc_core.search.failures import KEEPS_FAILING, unusable_limit
from evoalloc_core.search.noise.confirmation import CONFIRMATIONS
from evoalloc_core.search.noise.detection import evaluation_limit, nearly_reached, run_off_size
from evoalloc_core.search.noise.speedups import TIMED_CONFIRMATIONS
from evoalloc_core.search.reconsideration import worth_reconsidering
from evoalloc_core.search.search import Search
from evoalloc_core.search.seeds import repairs

LEAVES_BUDGET = ("max_candidates", "patience", "no_usable_proposals")
"""The reasons to stop after which what is left of the budget may go to denied candidates."""
LONG_RUN, DRY_SPELLS, MOST_GROWTH = 1000, 8, 8
"""After so many candidates, a generation may be an eighth of those since the last new best, and 8 times its
usual size. The next new best is then put to use about 6% later, and 12% at worst."""


@dataclass(frozen=True)
class Sizing:
    """The reservations that are open to a generation that starts from `base`."""

    search: Search
    base: Checkpoint
    under_way: Sequence[Reservation] = ()
    """What other generations have reserved, and `base` has not been charged."""

    @property
    def usual_size(self) -> int:
        """`generation_size`, or with `search.growth` a multiple of it. It depends on no timing."""
        settings, stagnant = self.search.settings, self.base.stagnant
        if not settings.search.growth or self.base.ledger.candidates < LONG_RUN:
            return settings.generation_size
        times = min(MOST_GROWTH, stagnant / DRY_SPELLS, (settings.patience or math.inf) - stagnant)
        return settings.generation_size * max(1, int(times))

    def proposals(self, wanted: int) -> Reservation | str:
        """For up to this many, or the reason to stop."""
        if reason := self._stop_reason(self._room(self._budget)):
            return reason
        left, brood = self._room(self._rest), self.search.allocator.brood
        if brood > 1:  # only the winner among them is evaluated
            return Reservation(min(brood, left["max_candidates"]), 1, self._repeats, self.base.generation)
        size = min(wanted, *left.values())
        return Reservation(size, size, self._repeats, self.base.generation)

    def additions(self, waiting: tuple[str, ...]) -> Reservation | None:
        """For the programs that the user has added, as far as the limits on evaluation allow."""
        search, room = self.search, self._rest.evaluations_left(len(waiting))
        if not room or search.meter.reached(spends_tokens=search.settings.solver.enabled):
            return None
        return Reservation(0, room, self._repeats, self.base.generation, added=waiting[:room])

    def reconsideration(self, reason: str, journal: Journal) -> Reservation | None:
        """For denied candidates, in a search that would stop for `reason` with room left for evaluation."""
        search, base = self.search, self.base
        if reason not in LEAVES_BUDGET or self.under_way or base.ended or evaluation_limit(search) is None:
            return None
        room = 0 if self._metered() else self._rest.evaluations_left(search.settings.generation_size)
        chosen = tuple(worth_reconsidering(search, base, journal)[:room]) if room else ()
        if not chosen and not recorded_calls(journal):  # if it asked a model, that must be committed
            return None
        return Reservation(0, len(chosen), self._repeats, base.generation, chosen)

    @cached_property
    def _budget(self) -> Budget:
        """What is left, less any run-off."""
        run_off = Reservation(confirmations=run_off_size(self.search, self.base))
        return self.search.driver.budget(self.base).reserving(*self.under_way, run_off)

    @cached_property
    def _repeats(self) -> int:
        """How much of that is for confirming noisy scores."""
        most = TIMED_CONFIRMATIONS if self.search.plan.timing else CONFIRMATIONS
        return self._budget.evaluations_left(2 * most) // 2 if self.base.noisy else 0

    @cached_property
    def _rest(self) -> Budget:
        return self._budget.reserving(Reservation(confirmations=self._repeats))

    def _room(self, budget: Budget) -> dict[str, int]:
        """For each limit but that on time, how many more slots it allows."""
        search, base, reserved = self.search, self.base, budget.spent.candidates
        if base.best_id is None and not search.archive(base).nearest_to_feasible():
            return budget.left() | {"seed_repairs": min(2, max(0, repairs(search) - reserved))}
        return budget.left() | self._affordable

    @cached_property
    def _affordable(self) -> dict[str, int]:
        """The slots that each limit on money or tokens pays for. Worked out once, as replies keep coming."""
        search, base, reserved = self.search, self.base, self._budget.spent.candidates
        pace = search.driver.pace(base)
        pace = replace(pace, closing_work=pace.closing_work + run_off_size(search, base))
        is_first = search.settings.lag == "auto" and not reserved
        if all(each.ordered for each in self.under_way) and not is_first:
            return pace.affordable(reserved)
        return self._affordable_out_of_order(pace, reserved)

    def _affordable_out_of_order(self, pace: Pace, reserved: int) -> dict[str, int]:
        """Under `lag: auto`. Replies show the price before any commit does, but not that of their evaluation.

        Until the first has come, no more are risked than in a generation that runs alone.
        """
        search = self.search
        if not (answered := reserved - search.demand.unanswered):
            limits = search.meter.usage().keys() - {"max_time"}
            return dict.fromkeys(limits, max(0, search.settings.generation_size - reserved))
        by_replies = replace(pace, spent=replace(search.meter.spent, candidates=answered))
        one, other = (each.affordable(reserved, least=0) for each in (pace, by_replies))
        return one | {name: min(room, one.get(name, room)) for name, room in other.items()}

    def _stop_reason(self, left: dict[str, int]) -> str:
        search, base, limits = self.search, self.base, self.search.settings
        reasons = {
            KEEPS_FAILING: base.keeps_failing(limits),
            "target": limits.target is not None
            and not search.plan.beats(limits.target, search.score(base.best_id)),
            **{name: room == 0 for name, room in left.items()},
            "patience": limits.patience is not None and base.stagnant >= limits.patience,
            "no_usable_proposals": base.unusable_streak >= unusable_limit(limits),
        }
        return next((name for name, reached in reasons.items() if reached), self._metered() or self._late())

    def _late(self) -> str:
        """Under `lag: auto`, the limit on time is reached once a usual proposal would come after it."""
        search, settings, spent = self.search, self.search.settings, self.base.ledger
        usual = search.demand.lead_seconds or spent.proposal_seconds / max(1, spent.candidates)  # on a resume
        arrival = search.meter.seconds + usual
        return "max_time" if settings.lag == "auto" and arrival > (settings.max_time or arrival) else ""

    def _metered(self) -> str:
        """The limit on time, tokens or money that allows no further generation, if any."""
        return self.search.meter.reached() or nearly_reached(self.search, self.base) or ""
