"""What the user asks of a run while it goes: which requests still wait, and which hints are in force."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from evoalloc_core.budget.reservation import Reservation
from evoalloc_core.records.tables import Steering, SteeringKind

MAX_HINTS = 2000
"""Characters, of all the hints in force. Every request for a proposal pays for them."""


@dataclass(frozen=True)
class Guidance:
    """What one generation has from the user."""

    hints: tuple[str, ...] = ()
    """All that are in force."""
    requests: tuple[Steering, ...] = ()
    """Those that take effect in it, and become rows with its commit."""


class Requests:
    """Hands each request to one generation. Its reservation names them, so a resume hands out the same."""

    def __init__(
        self, inbox: Callable[[], Sequence[Steering]] = tuple, committed: Iterable[Steering] = ()
    ) -> None:
        self._inbox = inbox
        self._taken = {request.request_id: request for request in committed}

    def waiting(self, kind: SteeringKind) -> tuple[str, ...]:
        """The ids of those that no generation has taken, oldest first."""
        return tuple(request.request_id for request in self._untaken() if request.kind == kind)

    def take(self, generation: int, reservation: Reservation) -> Guidance:
        """Call this once for each generation, in order."""
        named = {*reservation.hints, *reservation.added}
        own = tuple(
            replace(each, generation=generation) for each in self._untaken() if each.request_id in named
        )
        self._taken |= {request.request_id: request for request in own}
        earlier = (each for each in self._taken.values() if (each.generation or 0) <= generation)
        return Guidance(hints_in_force(sorted(earlier, key=lambda each: each.generation or 0)), own)

    def _untaken(self) -> list[Steering]:
        return [request for request in self._inbox() if request.request_id not in self._taken]


def hints_in_force(requests: Iterable[Steering]) -> tuple[str, ...]:
    """After these requests, which are in order."""
    hints: list[str] = []
    for request in requests:
        if request.kind == "hint":
            hints = [request.text] if request.replaces else [*hints, request.text]
    return tuple(dict.fromkeys(filter(None, hints)))


def in_words(request: Steering) -> str:
    """A request and what came of it. It holds the user's own text."""
    if request.kind == "pause":
        return "paused"
    if request.kind == "add":
        outcome = f" as {request.candidate_id}. {request.result}" if request.candidate_id else ""
        return f"added {request.text}{outcome}"
    if not request.text:
        return "withdrew all hints"
    return f"hint{', in place of all earlier ones' * request.replaces}: {request.text}"
