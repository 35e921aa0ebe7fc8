"""What one proposal and one unit of work take: a low and a high guess at each."""

import random
from dataclasses import dataclass

from evoalloc_core.budget.ledger import Ledger
from evoalloc_core.budget.prices import bills
from evoalloc_core.models.request import Reply, Request
from evoalloc_core.programs import blocks
from evoalloc_core.proposal.mutator import Assignment, Program
from evoalloc_core.search.search import Search
from evoalloc_core.settings.agent import AgentSettings
from evoalloc_core.settings.models import ModelSettings

CHARACTERS_PER_TOKEN = 4
PROSE = 100
"""The tokens of a short reply that are not code."""
GROWTH = 2000
"""Tokens that a program may gain in a run. In public runs, short seeds grow to about 200 lines."""
NOTES = 1000
"""Tokens of feedback, lessons and earlier attempts, which the first prompt lacks."""
REASONING = 6000
LATENCY = 1.0
FAST, SLOW = 150, 80
"""Tokens written in a second."""


@dataclass(frozen=True)
class Rate:
    """What one proposal, one request or one unit of work takes."""

    tokens: float = 0.0
    dollars: float = 0.0
    """For models. An unknown price counts as none."""
    seconds: float = 0.0

    def times(self, factor: float) -> "Rate":
        return Rate(self.tokens * factor, self.dollars * factor, self.seconds * factor)


Guesses = tuple[Rate, Rate]
"""Low, then high."""

AGENT_CALL = Rate(3000, 0.01, 10.0), Rate(1e6, 2.0, 600.0)
"""From one request to a long session. Its tokens and dollars only size a run that they limit."""


@dataclass(frozen=True)
class Size:
    """A request's tokens."""

    read: int
    written: int

    def rate(self, search: Search, model: str, speed: float) -> Rate:
        dollars = search.gateway.estimate(model, self.read, self.written) or 0.0
        return Rate(self.read + self.written, dollars, LATENCY + self.written / speed)


def first_proposal(search: Search, seed: Program) -> Size | None:
    """The seed's prompt, and a reply as long as its blocks. None if no model is asked. Nothing is sent."""
    if not search.settings.models:
        return None
    requests: list[Request] = []

    def record(request: Request) -> Reply:
        requests.append(request)
        return Reply(request.model, "", "overflow")

    model = search.settings.models[0].handle
    search.mutator.propose(
        Assignment(candidate_id="g1-0", parent=seed, model=model, rng=random.Random(0)), record
    )
    if not requests:  # a plug-in mutator need not ask a model
        return None
    read, code = len(requests[0].system + requests[0].user), sum(map(len, blocks.bodies(seed.code)))
    return Size(read // CHARACTERS_PER_TOKEN, PROSE + code // CHARACTERS_PER_TOKEN)


def guessed_proposal(search: Search, first: Size | None) -> Guesses:
    """The range over all proposers. `first` is None if no model is asked."""
    guesses = [_of_models(search, first)] if first else []
    if search.coding_agent:
        guesses.append(_of_agent(search.settings.agent))
    if not guesses:
        return Rate(), Rate()
    return guesses[0][0], max((high for _, high in guesses), key=lambda each: (each.dollars, each.tokens))


def _of_agent(agent: AgentSettings) -> Guesses:
    low, high = (
        Rate(
            each.tokens,
            each.dollars if agent.price is None else agent.price,
            min(each.seconds, agent.timeout),
        )
        for each in AGENT_CALL
    )
    return low, high


def _of_models(search: Search, first: Size) -> Guesses:
    """From the cheapest model on the first prompt, to the dearest reasoning about a grown program."""
    settings = search.settings
    others = min(
        settings.search.context_tokens, NOTES + settings.search.inspirations * (first.written + GROWTH)
    )
    read = first.read + GROWTH + others

    def rate(model: ModelSettings, size: Size, speed: float) -> Rate:
        caps = (model.parameters.get(name) for name in ("max_tokens", "max_completion_tokens"))
        written = min([size.written, *(cap for cap in caps if isinstance(cap, int))])
        return Size(size.read, written).rate(search, model.handle, speed)

    late = Size(read, first.written + GROWTH + REASONING)
    return (
        min((rate(model, first, FAST) for model in settings.models), key=lambda each: each.dollars),
        max((rate(model, late, SLOW) for model in settings.models), key=lambda each: each.dollars),
    )


def measured_proposal(earlier: Ledger, spent: Ledger) -> Guesses:
    """From the proposals between two ledgers. Prompts and programs grow, most of all early in a run."""
    since = spent.plus(**{name: -total for name, total in vars(earlier).items()})
    bill = bills(since, None)[0]
    dollars = spent.dollars(None) - earlier.dollars(None) - since.solver_cost - since.allocator_cost
    rate = Rate(bill.tokens, max(0.0, dollars), bill.seconds).times(1 / since.candidates)
    return rate.times(0.8), rate.times(1.5 + 1.5 * since.candidates / spent.candidates)


def unit_of_work(search: Search, spent: Ledger) -> Guesses:
    """A candidate may be quicker or slower than those so far. Before the seed has run, it may be anything."""
    if work := spent.work + spent.seed_work:
        rate = Rate(spent.solver_tokens, spent.solver_cost, spent.evaluation_seconds).times(1 / work)
        return rate.times(0.7), rate.times(2)
    solver = search.settings.solver
    asking = Size(100, 100).rate(search, solver.model, FAST) if solver.enabled and solver.model else Rate()
    least = Rate(asking.tokens, asking.dollars, 0.01)
    return least, least.times(1e6)
