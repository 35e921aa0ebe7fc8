"""What an ask/tell object hands its caller."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Step:
    """A candidate's state: what to evaluate next, or how it ended."""

    id: str
    code: str
    instances: tuple[int, ...] = ()
    """The instances to evaluate next, by position from 0. With steps, the result has the last position."""
    score: float | None = None
    """Only after a full evaluation with no failure."""
    failed: bool = False
    new_best: bool = False
    """Whether it beat everything that finished before it."""
    reason: str = ""
    """For the allocator's last decision, once it is done."""

    @property
    def done(self) -> bool:
        return not self.instances
