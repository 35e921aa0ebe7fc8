"""A search in progress: its fixed parts, and what its generations have committed."""

import math
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from evoalloc_core.allocation.allocator import Allocator
from evoalloc_core.allocation.cases import History
from evoalloc_core.allocation.driver import Driver
from evoalloc_core.base.journal import Journal
from evoalloc_core.base.prompts import Prompts
from evoalloc_core.base.threads import Turns
from evoalloc_core.budget.meter import Meter
from evoalloc_core.budget.reservation import Reservation
from evoalloc_core.evaluation.cache import EvaluationCache, Steps
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.models.gateway import Gateway
from evoalloc_core.problems.problem import Problem
from evoalloc_core.proposal.coding_agent.proposer import CodingAgent
from evoalloc_core.proposal.mutator import Assignment, Mutator, Proposal
from evoalloc_core.records.tables import CODING_AGENT
from evoalloc_core.screening.screen import Screen
from evoalloc_core.screening.similarity import Similarity
from evoalloc_core.search.archive import Archive
from evoalloc_core.search.checkpoint import Checkpoint
from evoalloc_core.search.demand import Demand
from evoalloc_core.search.waiting import Waiting
from evoalloc_core.settings.run import Settings

PLENTY = 5
"""With this many proposals allowed for each unit of work, it is work that ends a run."""
USUAL_REQUEST = 2000, 400
"""The tokens read and written in a request by which models' prices are compared."""


@dataclass(kw_only=True)
class Search:
    problem: Problem
    settings: Settings
    plan: Plan
    meter: Meter
    evaluations: EvaluationCache
    gateway: Gateway
    prompts: Prompts
    mutator: Mutator
    coding_agent: CodingAgent | None = None
    allocator: type[Allocator]
    screen: Screen
    similarity: Similarity
    history: History
    codes: Mapping[str, str]
    """The text of each program that has been evaluated, or may be."""
    checkpoints: tuple[Checkpoint, ...]
    """The latest `lag` + 1, oldest first: all that a generation can still be based on."""
    begun: int = 0
    """The last generation that was begun before this resume, perhaps under a longer lag."""
    committed_at: float = 0.0
    opened: Checkpoint = field(init=False)
    """The latest when this process opened the run."""
    screening: Turns = field(init=False)
    consolidating: Turns = field(init=False)
    demand: Demand = field(init=False)
    waiting: Waiting = field(init=False)

    def __post_init__(self) -> None:
        self.opened = self.latest
        self.screening = Turns(self.latest.generation + 1, self.meter.check_running)
        self.consolidating = Turns(self.latest.generation + 1, self.meter.check_running)
        self.demand = Demand(self.settings, self.evaluations.workers)
        self.waiting = Waiting(self.settings, self.evaluations.workers)

    @property
    def seed(self) -> int:
        return self.settings.seed or 0

    @property
    def latest(self) -> Checkpoint:
        return self.checkpoints[-1]

    def checkpoint(self, generation: int) -> Checkpoint:
        return next(kept for kept in self.checkpoints if kept.generation == generation)

    def including(self, checkpoint: Checkpoint) -> tuple[Checkpoint, ...]:
        """The checkpoints to keep once this one is committed."""
        if not checkpoint.reservation.ordered:  # the journals hold what each generation saw
            return (checkpoint,)
        older = [kept for kept in self.checkpoints if kept.generation < checkpoint.generation]
        return (*older, checkpoint)[
            0 if checkpoint.generation < self.begun else -self.settings.fixed_lag - 1 :
        ]

    @property
    def driver(self) -> Driver:
        settings = self.settings
        plenty = settings.candidate_limit >= PLENTY * (settings.budget or math.inf)
        free = plenty and not settings.proposers and not settings.mutator
        workers, contract = max(1, self.evaluations.workers.runner.capacity), self.evaluations.contract
        holdout = 2 * len(contract.holdout) / len(contract.instances)  # the seed's and the winner's
        parts = self.plan, self.allocator, self.prompts, self.history, self.codes
        return Driver(settings, *parts, free, workers, holdout, lambda: self._agent_premium)

    def propose(self, assignment: Assignment, journal: Journal, generation: int) -> Proposal:
        """By the coding agent if the assignment is its own, and otherwise by the mutator."""
        if self.coding_agent and assignment.model == CODING_AGENT:
            return self.coding_agent.propose(assignment, journal, generation)
        return self.mutator.propose(assignment, self.gateway.bind(journal, generation))

    def price(self, name: str, read: int, written: int, *, estimated: bool = False) -> float | None:
        """Of a model's request of so many tokens, or of a call of the coding agent. None if it is unknown.

        If `estimated`, what its replies have cost stands in for a price that it lacks.
        """
        if self.coding_agent and name == CODING_AGENT:
            return self.coding_agent.usual_cost if estimated else self.settings.agent.price
        return (self.gateway.estimate if estimated else self.gateway.price)(name, read, written)

    def proposal_price(self, read: int, written: int, *, estimated: bool = False) -> float | None:
        """The mean `price` of the proposers, by their weights. None if any is unknown."""
        weights = self.settings.proposers
        costs = {name: self.price(name, read, written, estimated=estimated) for name in weights}
        known = [cost * weights[name] for name, cost in costs.items() if cost is not None]
        return sum(known) / sum(weights.values()) if len(known) == len(weights) else None

    @cached_property
    def _agent_premium(self) -> float:
        """It is 1 if a price is unknown, or proposals are free."""
        agent = self.settings.allocator_model
        if not (self.allocator.needs_model and agent and self.settings.proposers):
            return 1.0
        own, usual = self.gateway.price(agent, *USUAL_REQUEST), self.proposal_price(*USUAL_REQUEST)
        return max(1.0, round(own / usual, 6)) if own and usual else 1.0

    def opener(
        self, journal: Journal, generation: int, name: str, code: str, **options: Any
    ) -> Callable[[], AbstractContextManager[Steps]]:
        """How to open an evaluation of a program. The options are those of `EvaluationCache.open`."""
        ask, options = self.gateway.bind(journal, generation), {"plan": self.plan} | options
        if self.plan.timing and (best := options.get("best")):
            options["rival"] = self.codes[best.candidate_id]
        return partial(self.evaluations.open, journal, name, code, ask=ask, rank=generation, **options)

    def score(self, candidate_id: str | None) -> float | None:
        case = self.history.get(candidate_id)
        return case.score if case else None

    def archive(self, known: Checkpoint) -> Archive:
        return Archive(self.settings.search, self.plan.sign, self.driver.history_of(known), self.codes)

    def share_of_generation(self, reservation: Reservation) -> float:
        """What it counts for where settings count generations: their sizes may vary."""
        share = 1 if self.allocator.brood > 1 else reservation.proposals / self.settings.generation_size
        if not reservation.ordered:
            return share
        return max(1, share) if self.settings.search.growth else 1
