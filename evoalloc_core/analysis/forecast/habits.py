"""What an allocator spends on a proposal: a low and a high guess, from the runs in docs/benchmarks.md."""

from evoalloc_core.allocation.allocator import Conferring
from evoalloc_core.allocation.allocators.full import Full
from evoalloc_core.allocation.driver import Driver
from evoalloc_core.analysis.forecast.rates import FAST, SLOW, Guesses, Rate, Size
from evoalloc_core.search.search import Search

FULL_WORK = 0.8, 1.0
"""The work of `full` for a proposal. Some are screened out, and some fail early."""
NOISE = 1.5
"""The most by which confirming noisy scores multiplies that."""
DECISION = Size(800, 50), Size(4000, 1000)


def share_evaluated(
    driver: Driver, price: float, *, divisible: bool, against_the_clock: bool
) -> tuple[float, float]:
    """Of the work that `full` would do on the same proposals. `price` is a proposal's, in units of work."""
    allocator, chosen = driver.allocator, driver.settings.allocator
    if allocator is Full or allocator.brood > 1:
        return 1 / allocator.brood, 1 / allocator.brood
    if allocator.warms_up:
        return 0.5, 1.0
    if not divisible:
        return 0.8, 1.0
    if not allocator.weighs_proposals:
        return 0.25, 0.8
    free = driver.free_proposals or against_the_clock
    unlimited = free and chosen.risk is None and not driver.plan.has_stages
    low, high = (0.08, 0.25) if unlimited else (0.25, 0.7)
    if chosen.risk == 0:
        low, high = 0.5, 1.0
    if allocator.needs_model:  # it may grant nearly all
        high = 1.0
    dear = price / (1 + price)
    return low + dear * max(0.0, 0.5 - low), high + dear * (1 - high)


def deciding(search: Search, driver: Driver, other_tokens: float) -> Guesses:
    """What the allocator's model takes for each proposal. The seconds are a generation's wait for it.

    `other_tokens` are those of the proposal and its evaluation.
    """
    model, share = driver.settings.allocator_model, driver.settings.allocator.token_share
    if not (driver.allocator.needs_model and model):
        return Rate(), Rate()
    least, most = DECISION[0].rate(search, model, FAST), DECISION[1].rate(search, model, SLOW)
    if not issubclass(driver.allocator, Conferring):  # an opening, a continuation and revisions for each
        return least, most.times(3)
    if share < 1 and other_tokens:
        allowed = most.times(
            min(1.0, other_tokens * share / (1 - share) / driver.agent_premium() / most.tokens)
        )
        return Rate(), Rate(allowed.tokens, allowed.dollars, 2 * most.seconds)
    return Rate(), Rate(most.tokens, most.dollars, 2 * most.seconds)
