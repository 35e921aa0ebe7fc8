"""What the policies have learned, and what they choose for one proposal."""

from dataclasses import dataclass, field

from evoalloc_core.proposal.policy.bandit import Bandit
from evoalloc_core.proposal.policy.recovery import FailedCandidate, Recovery
from evoalloc_core.proposal.policy.relay import Relay
from evoalloc_core.proposal.policy.returns import Returns


@dataclass(frozen=True)
class PolicyState:
    scale: float | None = None
    """The logarithm of a typical recent gain."""
    bandit: Bandit = field(default_factory=Bandit)
    relay: Relay = field(default_factory=Relay)
    recovery: Recovery = field(default_factory=Recovery)
    blocks: Returns = field(default_factory=Returns)


@dataclass(frozen=True, kw_only=True)
class Order:
    island: int
    model: str | None
    operator: str
    block: int | None = None
    """From 1."""
    failure: FailedCandidate | None = None
    action: str | None = None
    """What is done about that failure."""
