"""What allocating has cost, against what the evaluation that it saved would have."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from evoalloc_core.budget.ledger import Ledger
from evoalloc_core.models.request import ALLOCATOR_ROLES
from evoalloc_core.records.tables import Evaluation, LlmCall, Row

ENOUGH_CANDIDATES = 30
NOTICEABLE_SECONDS = 10
NOTICEABLE_SAVING = 0.05


@dataclass(frozen=True)
class Spend:
    seconds: float = 0.0
    tokens: int = 0
    cost: float = 0.0

    def plus(self, seconds: float, tokens: int = 0, cost: float | None = None) -> "Spend":
        return Spend(self.seconds + seconds, self.tokens + tokens, self.cost + (cost or 0))


@dataclass(frozen=True)
class Overhead:
    """Running totals, so that a generation's cost stays flat."""

    allocating: Spend = Spend()
    evaluating: Spend = Spend()
    """The evaluator's seconds, and the solver's tokens and money, for `work` units."""
    work: float = 0.0
    episode_work: float = 0.0
    """Without seeds and confirmations, which any allocator pays for."""
    looks: int = 0

    def after(self, rows: Iterable[Row], deciding: float) -> "Overhead":
        """`deciding` is the allocator's processor time. Its models' time is in the rows."""
        now = replace(self, allocating=self.allocating.plus(deciding))
        for row in rows:
            if isinstance(row, Evaluation):
                now = replace(now, evaluating=now.evaluating.plus(row.seconds), work=now.work + row.work)
                if row.cause not in ("seed", "confirm"):
                    looks = now.looks + (row.fidelity == "partial")
                    now = replace(now, episode_work=now.episode_work + row.work, looks=looks)
            elif isinstance(row, LlmCall):
                tokens = row.input_tokens + row.output_tokens
                if row.role in ALLOCATOR_ROLES:
                    now = replace(now, allocating=now.allocating.plus(row.seconds, tokens, row.cost))
                elif row.role == "solve":
                    now = replace(now, evaluating=now.evaluating.plus(0, tokens, row.cost))
        return now

    def losses(self, ledger: Ledger) -> Iterator[tuple[str, str]]:
        """A topic and a warning for each way in which allocating costs more than it saves."""
        if ledger.usable < ENOUGH_CANDIDATES or not self.work:
            return
        saved = max(0.0, ledger.usable - self.episode_work)
        spent, rate, share = self.allocating, self.evaluating, saved / self.work
        lead = f"Allocating cost more than it saved on the first {ledger.usable} candidates:"
        if spent.seconds > share * rate.seconds + NOTICEABLE_SECONDS:
            times = f"{spent.seconds:,.0f} s to save about {share * rate.seconds:,.0f} s of evaluation"
            way = "learned or --allocator full" if spent.tokens else "full"
            yield "allocator_seconds", f"{lead} {times}. Try --allocator {way}."
        if rate.cost and spent.cost:
            dearer, amounts = (
                spent.cost > share * rate.cost,
                (f"${spent.cost:.3g}", f"${share * rate.cost:.3g}"),
            )
        else:
            dearer = spent.tokens > share * rate.tokens and rate.tokens > 0
            amounts = (f"{spent.tokens:,} tokens", f"{share * rate.tokens:,.0f}")
        if dearer:
            bill = f"{amounts[0]} to save about {amounts[1]} of the solver's"
            yield "allocator_spend", f"{lead} {bill}. Try --allocator learned, which needs no model."
        if self.looks and saved < NOTICEABLE_SAVING * ledger.usable:
            looks = f"{self.looks:,} partial looks saved {saved:.1f} units of work"
            yield "partial_looks", f"On the first {ledger.usable} candidates, {looks}. Try --allocator full."
