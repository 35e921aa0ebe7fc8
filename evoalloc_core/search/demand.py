"""How many proposals must be on their way for no worker to wait, under `lag: auto`.

Busy workers use up candidates at some rate, and a new one takes some time to reach them. Their product is the
number that must be on the way. Any more would only queue, while their parents grow stale.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Iterable
from statistics import fmean

from evoalloc_core.budget.ledger import Ledger
from evoalloc_core.evaluation.workers import Workers
from evoalloc_core.settings.run import Settings

MARGIN = 1.3
"""Standard deviations of the number that the workers use up meanwhile, kept on the way besides."""
INTERVAL = 1.0
"""Seconds. A generation is large enough to last this long, as each costs a subflow and a commit."""
REMEMBERED, MOST_REMEMBERED = 40, 2048
"""How many of the latest candidates are measured. For the rate, it is at least two for each worker."""

Slot = tuple[int, int]
"""A generation, and a place in it."""


class Demand:
    """Generations report each candidate's progress. A report that is repeated or skipped does no harm."""

    def __init__(self, settings: Settings, workers: Workers) -> None:
        self._settings, self._workers = settings, workers
        self.changed = threading.Event()
        self._lock = threading.Lock()
        self._proposing: set[Slot] = set()
        self._on_the_way: dict[Slot, float | None] = {}
        """Since when, unless it began before a resume."""
        self._unfinished: set[Slot] = set()
        self._committing: set[Slot] = set()
        """Their successors wait for the commit, so as to see it, and not to outrun a slow store."""
        self._lead_times = deque[float](maxlen=REMEMBERED)
        self._has_arrivals = False
        """Until then, the times of the replies stand in for lead times."""
        self._worker_times = deque[float](maxlen=MOST_REMEMBERED)
        self._busy_seconds = 0.0

    def wanted(self, spent: Ledger) -> int:
        """The size of the generation that should start now, if the limits allow, or 0."""
        settings, workers = self._settings, max(1, self._workers.runner.capacity)
        usual = spent.evaluation_seconds / (spent.candidates + spent.seed_work or 1)
        largest = max(settings.generation_size, workers)
        at_once = settings.proposals_at_once if settings.proposers or settings.mutator else largest
        with self._lock:
            # Those that wait for the allocator's model leave workers idle, and more would only join them.
            arrived = len(self._unfinished) - len(self._on_the_way)
            if len(self._proposing) >= at_once or arrived >= 2 * (largest + at_once):
                return 0
            lead = self._lead_time()
            supply = self._coming(lead) + len(self._committing) - self._workers.slots.spare
            # Quick failures end first, so the first results alone would be far too short.
            recent = [*[usual] * workers, *self._worker_times][-max(REMEMBERED, 2 * workers) :]
        rate = min(workers / max(fmean(recent), 1e-6), at_once / max(lead, 1e-6))
        size, used_up = min(largest, math.ceil(rate * INTERVAL)), rate * lead
        missing = round(used_up + MARGIN * math.sqrt(used_up)) - supply
        return size if 2 * missing >= size or supply < 0 else 0

    @property
    def unanswered(self) -> int:
        """How many proposals have been asked for, and have not come."""
        return len(self._proposing)

    @property
    def lead_seconds(self) -> float:
        """From asking for a proposal until it asks for a worker."""
        with self._lock:
            return self._lead_time()

    def expect(self, generation: int, size: int, *, resumed: bool) -> None:
        slots = {(generation, slot) for slot in range(size)}
        with self._lock:
            if not self._unfinished:
                self._busy_seconds = self._workers.slots.busy_seconds
            self._proposing |= slots
            self._unfinished |= slots
            self._on_the_way |= dict.fromkeys(slots, None if resumed else time.monotonic())

    def proposed(self, generation: int, slot: int) -> None:
        with self._lock:
            since = self._on_the_way.get((generation, slot))
            if since and not self._has_arrivals:
                self._lead_times.append(time.monotonic() - since)
            self._proposing.discard((generation, slot))
        self.changed.set()

    def arrived(self, generation: int, slot: int) -> None:
        """It is about to ask for a worker."""
        with self._lock:
            if since := self._on_the_way.pop((generation, slot), None):
                self._lead_times.append(time.monotonic() - since)
                self._has_arrivals = True

    def finished(self, generation: int, slots: Iterable[int]) -> None:
        """They need no worker any more, or never did."""
        for slot in slots:
            self.proposed(generation, slot)
            self.arrived(generation, slot)
            with self._lock:
                if (generation, slot) in self._unfinished:
                    self._unfinished.remove((generation, slot))
                    before, self._busy_seconds = self._busy_seconds, self._workers.slots.busy_seconds
                    self._worker_times.append(self._busy_seconds - before)
        self.changed.set()

    def committing(self, generation: int, slots: Iterable[int]) -> None:
        with self._lock:
            self._committing.update((generation, slot) for slot in slots)

    def committed(self, generation: int, slots: Iterable[int]) -> None:
        with self._lock:
            self._committing.difference_update((generation, slot) for slot in slots)
        self.changed.set()

    def _coming(self, lead: float) -> int:
        """Those on their way, less the generations that wait for a reply that is overdue."""
        waiting = {generation for generation, _ in self._proposing}
        due = time.monotonic() - 2 * lead - INTERVAL
        return sum(
            g not in waiting or (since or math.inf) > due for (g, _), since in self._on_the_way.items()
        )

    def _lead_time(self) -> float:
        """Until one has been proposed, it is at least as long as the first has been on its way."""
        if self._lead_times:
            return fmean(self._lead_times)
        now = time.monotonic()
        return now - min(filter(None, self._on_the_way.values()), default=now)
