"""Where to edit: gains are credited to evolve blocks, and proposals go where they pay."""

import random
from collections.abc import Sequence

from evoalloc_core.programs import blocks
from evoalloc_core.proposal.policy.returns import Odds, Returns
from evoalloc_core.settings.spending import SpendingSettings

BLOCK_HALF_LIFE = 60


def block_odds(returns: Returns, settings: SpendingSettings, seed: str, rng: random.Random) -> Odds | None:
    """Over the blocks' numbers, from 1. None if there is nothing to choose."""
    if not settings.edit_credit or (count := len(blocks.editable(seed))) == 1:
        return None
    weights = {str(number + 1): 1.0 for number in range(count)}
    return returns.odds(weights, rng, cost_weight=settings.cost_weight)


def edited(parent: str, child: str) -> Sequence[str]:
    """The blocks that did change, which need not be the one that was asked for."""
    pairs = zip(blocks.bodies(parent), blocks.bodies(child), strict=True)
    return [str(number) for number, (before, after) in enumerate(pairs, start=1) if before != after]
