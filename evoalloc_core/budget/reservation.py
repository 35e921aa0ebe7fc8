"""Reservations: work is set aside before it starts, so that a limit on work or counts is never passed."""

from dataclasses import dataclass, replace

from pydantic import TypeAdapter

from evoalloc_core.base.journal import Journal

_KEY = "reservation"
_STORED_AS = {"proposals": "slots", "episodes": "size", "confirmations": "spare", "base": "seen"}
"""The names that store format 1 gave these fields."""


@dataclass(frozen=True)
class Reservation:
    """The most that a generation may spend. It counts as spent until the commit charges what was used."""

    proposals: int = 0
    episodes: int = 0
    """How many of the proposals may be evaluated, each for up to one full evaluation."""
    confirmations: int = 0
    """Further full evaluations, for confirming noisy scores."""
    base: int = -1
    """The last committed generation whose results it may use."""
    reconsidered: tuple[str, ...] = ()
    """With no proposals: the denied cases that it reopens."""
    hints: tuple[str, ...] = ()
    """The ids of the user's hints that it is the first to see."""
    added: tuple[str, ...] = ()
    """With no proposals: the ids of the user's requests whose programs it evaluates."""
    ordered: bool = True
    """Whether it is screened and committed in its turn. Under `lag: auto` it is not: its journal then holds
    the checkpoints that it saw, in place of `base`, and the fields below apply."""
    follows_up: tuple[str, ...] = ()
    """The ids of the failed candidates that it may repair."""
    others_following_up: int = 0
    """How many generations under way have failures of their own, and may claim `spending.repair_share`."""
    reflects: bool = True
    """Whether it is the one that asks for lessons and revisions, if they are due."""

    def less(self, committed: int) -> "Reservation":
        """What is still set aside once so many of its candidates are committed, and so are charged."""
        left = max(self.proposals, self.episodes) - committed
        return replace(self, proposals=min(self.proposals, left), episodes=min(self.episodes, left))

    def save(self, journal: Journal) -> None:
        """Once saved, it holds even if a resume raises the limits."""
        journal.put(_KEY, {_STORED_AS.get(name, name): value for name, value in vars(self).items()})

    @classmethod
    def load(cls, journal: Journal) -> "Reservation | None":
        if (saved := journal.get(_KEY)) is None:
            return None
        names = {key: name for name, key in _STORED_AS.items()}
        values = {names.get(key, key): value for key, value in saved.items()}
        return _ADAPTER.validate_python({"proposals": saved["size"]} | values)


_ADAPTER = TypeAdapter(Reservation)
