"""An estimate of the time that generations in order spend waiting, which `lag: auto` would save."""

import time

from evoalloc_core.evaluation.workers import Workers
from evoalloc_core.settings.run import Settings

BUSY = 0.93
"""The share of the time for which `lag: auto` is taken to keep the workers busy."""


class Waiting:
    def __init__(self, settings: Settings, workers: Workers) -> None:
        self._settings, self._workers = settings, workers
        self._busy, self._processor = 0.0, time.process_time()

    def within(self, seconds: float, model_seconds: float) -> float:
        """Of the `seconds` since the last call, what neither workers, models nor our own code needed."""
        busy, processor = self._workers.slots.busy_seconds, time.process_time()
        evaluating, own = busy - self._busy, processor - self._processor
        self._busy, self._processor = busy, processor
        workers = max(1, self._workers.runner.capacity)
        needed = max((evaluating + own) / workers, model_seconds / self._settings.proposals_at_once, own)
        return max(0.0, seconds - needed / BUSY)
