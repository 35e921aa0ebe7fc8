"""Reservations: work is set aside before it starts, so that a limit on work or counts is never passed."""

from dataclasses import astuple, dataclass

from evoalloc_core.base.journal import Journal

_KEY = "reservation"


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

    def save(self, journal: Journal) -> None:
        """Once saved, it holds even if a resume raises the limits. Store format 1 named the keys."""
        keys = "slots", "size", "spare", "seen", "reconsidered", "hints", "added"
        journal.put(_KEY, dict(zip(keys, astuple(self), strict=True)))

    @classmethod
    def load(cls, journal: Journal) -> "Reservation | None":
        if (saved := journal.get(_KEY)) is None:
            return None
        ids = (tuple(saved.get(key, ())) for key in ("reconsidered", "hints", "added"))
        return cls(saved.get("slots", saved["size"]), saved["size"], saved["spare"], saved["seen"], *ids)
