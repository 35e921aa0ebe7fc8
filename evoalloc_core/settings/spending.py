"""How model calls are spent."""

from typing import Annotated

from pydantic import Field

from evoalloc_core.settings.base import Count, Natural, Section, Share


class SpendingSettings(Section):
    choose_model: bool = True
    """Lean toward the models that gain most for their cost. If false, `weight` alone decides."""
    choose_operator: bool = True
    """The same for each model's operators. If false, `search.operators` alone decides."""
    cost_weight: Share = 1
    """How much cost counts: 1 compares gain per dollar or token, 0 gain per proposal."""
    repairs: Annotated[Natural, Field(le=10)] = 1
    """How many proposals in a row may follow up a candidate that failed. 0 turns that off."""
    repair_share: Share = 0.25
    """The most that follow-ups may take of a run's proposals, and of its money or tokens."""
    strong_model: str | None = None
    """For `escalate` and `relay`: one of the models, by its name or label. The others count as cheap."""
    escalate: bool = False
    """Let the strong model repair a cheap one's failures."""
    relay: bool = False
    """The cheap models explore, then hand their best programs to the strong one for good."""
    relay_patience: Count = 3
    """Hand over after this many generations in a row that barely improve the programs to hand over."""
    relay_share: Share = 0.4
    """Hand over at the latest when this share of a limit on money, tokens, work or counts is spent."""
    edit_credit: bool = False
    """Aim each proposal at one evolve block, leaning toward the blocks where edits have gained most."""
