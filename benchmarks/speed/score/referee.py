"""Reads the evaluator's log, which alone says when a run has reached the target."""

import math
from collections import defaultdict
from pathlib import Path

from benchmarks.speed.problem import world


class Referee:
    """Follows one run's log. Times are of the wall clock."""

    def __init__(self, log: Path) -> None:
        self._log, self._offset = log, 0
        log.touch()
        self.run: defaultdict[world.Program, set[int]] = defaultdict(set)
        """The instances that each program has been run on."""
        self.best = world.SEED_SCORE
        """Of the programs that have been run on all instances."""
        self.first_began = self.reached_at = math.inf
        self.worked = 0.0
        """Seconds, over all workers."""

    def reached(self) -> bool:
        """Whether a program at or above the target has been run on all instances. Later lines are ignored."""
        with self._log.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if self.best >= world.TARGET or not line.endswith(b"\n"):
                    break
                self._offset += len(line)
                self._note(*line.decode().split())
        return self.best >= world.TARGET

    def _note(self, edits: str, instance: str, began: str, ended: str) -> None:
        program = tuple(map(int, filter(None, edits.split("-"))))
        self.run[program].add(int(instance))
        self.first_began = min(self.first_began, float(began))
        self.worked += float(ended) - float(began)
        if len(self.run[program]) == world.INSTANCES and (known := world.behaviour(program)):
            self.best = max(self.best, known.score)
            if self.best >= world.TARGET:
                self.reached_at = float(ended)
