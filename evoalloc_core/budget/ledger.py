"""The ledger: the one account of what a run has spent, added up from its rows."""

from collections.abc import Iterable
from dataclasses import dataclass

from evoalloc_core.records.tables import (
    ALLOCATOR_ROLES,
    CODING_AGENT,
    Candidate,
    Case,
    Decision,
    Evaluation,
    LlmCall,
    Row,
)


@dataclass(frozen=True)
class Ledger:
    """Running totals. Counts and `work` leave out the seeds and the holdout."""

    candidates: int = 0
    usable: int = 0
    """Candidates past the screen."""
    decisions: int = 0
    """Those that a model was asked for."""
    fallbacks: int = 0
    full_evals: int = 0
    partial_evals: int = 0
    work: float = 0.0
    confirmation_work: float = 0.0
    """The part of `work` that went on repeating noisy scores."""
    saved_work: float = 0.0
    """What evaluating every candidate in full would have added to `work`."""
    seed_work: float = 0.0
    evaluation_seconds: float = 0.0
    """What `work` and `seed_work` took, over all workers."""
    holdout_seconds: float = 0.0
    seconds: float = 0.0
    """On the clock, from the start of the first generation."""
    waiting_seconds: float = 0.0
    """About how many of those `lag: auto` would have saved."""
    tokens: int = 0
    cost: float = 0.0
    """US dollars, for models."""
    unpriced: int = 0
    """Requests that used tokens at an unknown price, and calls of the coding agent with no known cost."""
    proposal_seconds: float = 0.0
    """The response time of every request that is neither the allocator's nor the solver's."""
    allocator_seconds: float = 0.0
    """The allocator's processor time and its model's response time."""
    allocator_tokens: int = 0
    allocator_cost: float = 0.0
    solver_tokens: int = 0
    solver_cost: float = 0.0
    solver_unanswered: int = 0
    """The solver's requests that timed out or were refused."""
    agent_calls: int = 0
    """Of the coding agent, as are the four below."""
    agent_cost: float = 0.0
    agent_unpriced: int = 0
    agent_tokens: int = 0
    agent_uncounted: int = 0
    """Calls that reported no tokens."""

    @property
    def known_cost(self) -> float | None:
        """US dollars, or None if a model's price is unknown."""
        return None if self.unpriced else self.cost

    @property
    def cost_per_agent_call(self) -> float | None:
        """The mean over the calls whose cost is known, if there are any."""
        known = self.agent_calls - self.agent_unpriced
        return self.agent_cost / known if known else None

    @property
    def tokens_per_agent_call(self) -> float | None:
        known = self.agent_calls - self.agent_uncounted
        return self.agent_tokens / known if known else None

    @property
    def limited_tokens(self) -> float:
        """What counts toward `max_tokens`. An agent's call that reported none counts as an average one."""
        return self.tokens + self.agent_uncounted * (self.tokens_per_agent_call or 0)

    def dollars(self, hourly: float | None) -> float:
        """What counts toward `max_cost`: the models, and the workers if `hourly` prices them.

        An agent's call of unknown cost counts as an average one.
        """
        models = self.cost + self.agent_unpriced * (self.cost_per_agent_call or 0)
        return models + (hourly or 0) * (self.evaluation_seconds + self.holdout_seconds) / 3600

    def plus(self, **amounts: float) -> "Ledger":
        return Ledger(**{name: total + amounts.get(name, 0) for name, total in vars(self).items()})

    def after(self, rows: Iterable[Row]) -> "Ledger":
        totals = dict(vars(self))
        for row in rows:
            for name, amount in _charges(row).items():
                totals[name] += amount
        return Ledger(**totals)


def _charges(row: Row) -> dict[str, float]:
    match row:
        case Case() if row.cause != "seed":
            proposed = not (row.reconsidered or row.added)
            # Reopening a denial uses up what the denial had saved.
            saved = -row.work if row.reopens else max(0.0, 1 - row.work) if row.denied else 0.0
            return {"candidates": proposed, "usable": proposed, "saved_work": saved}
        case Candidate() if row.screen != "passed" and row.parent_id:  # so it has no case, and is no seed
            return {"candidates": 1}
        case Decision():
            return {"decisions": row.decider != "code" or row.fallback, "fallbacks": row.fallback}
        case Evaluation(cause="seed"):
            return {"seed_work": row.work, "evaluation_seconds": row.seconds}
        case Evaluation(cause="holdout"):
            return {"holdout_seconds": row.seconds}
        case Evaluation():
            return {
                f"{row.fidelity}_evals": 1,
                "work": row.work,
                "confirmation_work": row.work * (row.cause == "confirm"),
                "evaluation_seconds": row.seconds,
            }
        case LlmCall():
            tokens, cost = row.input_tokens + row.output_tokens, row.cost or 0.0
            charges = {"tokens": tokens, "cost": cost, "unpriced": row.cost is None and tokens > 0}
            if row.role in ALLOCATOR_ROLES:
                charges.update(allocator_tokens=tokens, allocator_cost=cost, allocator_seconds=row.seconds)
            elif row.role == "solve":
                charges.update(solver_tokens=tokens, solver_cost=cost)
                charges.update(solver_unanswered=row.status in ("timeout", "refused"))
            else:
                charges.update(proposal_seconds=row.seconds)
            # An agent may use any number of tokens without saying so. A call that could not start was free,
            # and says nothing of what the others cost.
            if row.model == CODING_AGENT and row.status != "unstarted":
                charges.update(unpriced=row.cost is None, agent_unpriced=row.cost is None)
                charges.update(
                    agent_calls=1, agent_cost=cost, agent_tokens=tokens, agent_uncounted=not tokens
                )
            return charges
    return {}
