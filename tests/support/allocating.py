"""Allocation with no search around it, for candidates whose scores are made up."""

from evoalloc_core.allocation.driver import Driver, Knowledge, drive
from evoalloc_core.allocation.episode import start_seed
from evoalloc_core.allocation.outcome import case_of, rows_of
from evoalloc_core.allocation.siblings import Siblings
from evoalloc_core.base.prompts import Prompts
from evoalloc_core.evaluation.runner import UnitResult


class Simulation:
    """Its allocator must need no model."""

    def __init__(self, settings, plan, allocator):
        self.driver = Driver(settings, plan, allocator, Prompts())
        self.known, _ = self.driver.consolidate(Knowledge(), [], [], None)

    def generation(self, briefs, scores):
        """The cases and rows of a generation, or of a seed. `scores` has each candidate's, unit by unit."""
        situation = self.driver.situation(self.known.generation + 1, self.known, None)
        seed = briefs[0].parent_id is None
        episodes = [start_seed(situation, briefs[0])] if seed else self.driver.open(situation, briefs)
        siblings = Siblings(episodes)
        finished = [
            drive(episode, lambda units, own=own: [UnitResult("ok", own[unit]) for unit in units], siblings)
            for episode, own in zip(episodes, scores, strict=True)
        ]
        cases, rows = list(map(case_of, finished)), [row for each in finished for row in rows_of(each)]
        self.known, learned = self.driver.consolidate(self.known, cases, rows, None)
        return cases, [*rows, *learned]
