"""Allocation with no search around it, for candidates that come from elsewhere."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from evoalloc_core.allocation.allocator import Brief, Situation
from evoalloc_core.allocation.allocators import allocator_for
from evoalloc_core.allocation.cases import History
from evoalloc_core.allocation.consolidation import learn
from evoalloc_core.allocation.episode import Episode, conclude
from evoalloc_core.allocation.masking import masked
from evoalloc_core.allocation.memory import Memory
from evoalloc_core.base.prompts import Prompts
from evoalloc_core.budget.ledger import Budget
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.trial import Measure, Trial
from evoalloc_core.models.request import Ask
from evoalloc_core.records.tables import Case, Row
from evoalloc_core.settings.run import Settings


class Desk:
    """Takes candidates through the same episodes and consolidation as a run, a round at a time."""

    def __init__(self, settings: Settings, plan: Plan, budget: Budget, asking: Callable[[int], Ask]) -> None:
        """`asking` gives the way to a model for each round."""
        self._settings, self._plan, self._asking = settings, plan, asking
        self._allocator, self._prompts = allocator_for(settings), Prompts(settings.prompts)
        self.budget, self.memory, self.history = budget, Memory(), History()
        self.best: Case | None = None
        self.round = 0
        self._ids: list[str] = []
        self.close([], [])  # which puts the first strategy in force

    def seed(self, brief: Brief, measure: Measure) -> tuple[Case, list[Row]]:
        """Evaluate in full, outside the budget. The result is for `close`."""
        trial = Trial(brief.candidate_id, self.round, self._plan, measure)
        trial.full("seed")
        return conclude(self._situation(self.round - 1), brief, trial, "seed"), [*trial.rows()]

    def open(self, briefs: Sequence[Brief]) -> list[Episode]:
        """Take the first decisions. What each episode's `play` gives is for `close`."""
        truth = self._situation(self.round - 1)
        allocator = self._allocator(masked(truth, self._ids)).facing(briefs)
        return [Episode(allocator, brief, truth) for brief in briefs]

    def close(self, cases: Sequence[Case], rows: Sequence[Row]) -> list[Row]:
        """Learn from finished episodes, and end the round. The rows say what was learned."""
        self.history.extend(cases)
        self._ids += [case.candidate_id for case in cases]
        for case in cases:
            if self._plan.beats(case.score, self.best.score if self.best else None):
                self.best = case
        spent, more = self.budget.spent.after(rows), sum(case.cause != "seed" for case in cases)
        spent = replace(spent, candidates=spent.candidates + more, usable=spent.usable + more)
        self.budget = replace(self.budget, spent=spent)
        self.memory, learned = learn(
            self._allocator(masked(self._situation(self.round), self._ids)), self.memory, cases, self.history
        )
        self.round += 1
        return learned

    def _situation(self, seen: int) -> Situation:
        return Situation(
            seed=self._settings.seed or 0,
            generation=self.round,
            description=self._settings.description,
            plan=self._plan,
            settings=self._settings.allocator,
            budget=self.budget,
            memory=self.memory,
            history=self.history.through(seen),
            best=self.best,
            model=self._settings.allocator_model,
            ask=self._asking(self.round),
            prompts=self._prompts,
            thresholds=self._settings.evaluation.thresholds,
        )
