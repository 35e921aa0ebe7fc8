"""What a run tells its workers, and what they report. The scheduler passes it on unread."""

from collections.abc import Sequence
from dataclasses import dataclass

from evoalloc_core.evaluation.runner import Call

STARTED = ""
"""What a task reports once it has a thread. Its other reports are results, as JSON."""


@dataclass(frozen=True, order=True)
class StillOpen:
    """The evaluations that a worker is to keep. A higher `serial` replaces a lower, so any may be lost."""

    serial: int = -1
    evaluations: frozenset[int] = frozenset()


@dataclass(frozen=True)
class StepRequest:
    """Calls to make in an evaluation, which is opened if the worker has none of that number."""

    task: str
    """The Dask key of the task that is to make them."""
    evaluation: int
    code: str
    calls: Sequence[Call]
    still_open: StillOpen
    suspected: bool = False
    """Whether the first call has met a shortage. The worker must then show that it has none itself."""
