"""How evaluation is allocated."""

from typing import Annotated

from pydantic import Field

from evoalloc_core.settings.base import Count, Number, Section, Share

DEFAULT_RISK = 0.1


class AllocatorSettings(Section):
    name: str | None = None
    """The allocator. Default: `evoalloc` with a model, `learned` without."""
    model: str | None = None
    """The model that allocates. Default: the first of `models`."""
    risk: Share | None = None
    """The share of new bests that denials may lose. At 0, only a failure or a certain loser is stopped.
    Default: 0.1, except that races pass over small gains with the built-in mutator under a budget, and
    where `max_time` is all that counts."""
    proposal_work: Annotated[Number, Field(ge=0, le=1e9)] | None = None
    """What a proposal costs, in units of work. Default: measured as the run goes."""
    exploration_rate: Share | None = None
    """The chance that a denied candidate is evaluated all the same. Default: 0.3; for `learned`, 0.01; with
    `batch`, 0.01, and more where the model overrules the estimate."""
    batch: bool | None = None
    """Whether a model is asked about a generation's doubtful candidates together, and `learned` decides the
    rest. If not, it is asked about each, as published. Default: true for a new run."""
    token_share: Share = 0.15
    """With `batch`, the share of the run's tokens that allocating may take. At 1 there is no limit."""
    partial_share: Share = 8 / 30
    """The share of the instances in a fixed partial evaluation."""
    partial_size: Count | None = None
    """The number of instances in a fixed partial evaluation. It overrides `partial_share`."""
    racing: bool = True
    """Whether a partial evaluation is a race against the best, not one run of fixed instances."""
    pacing: bool = True
    """Whether a model is told how its spending compares with an even pace."""
    show_estimate: bool = False
    """Whether a model is shown `learned`'s estimate that the candidate beats the best."""
    weighted_exploration: bool = False
    """Without `batch`, whether a model's denials are explored more often where that estimate is higher."""
    evolve: bool = True
    """Whether the strategy and the experiences are revised. If not, they stay as the run began."""
    hide_explored: bool = False
    """Whether the outcomes of explored candidates are kept from the allocator. They still join the search."""
    draft_first_strategy: bool = False
    """With `learn_from`, whether the model drafts its first strategy from that run's cases."""
    warmup_limit: Count | None = 15
    """Warm-up ends after this many outcomes, even with no new best. With `batch` there is none."""
    contest_limit: Count | None = 40
    """A challenger that is undecided after this many candidates is dropped."""
