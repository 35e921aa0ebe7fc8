"""Requests in the journal: an entry for each try, under `llm/<key>/<digest of the code>/<number>`."""

from dataclasses import asdict

from evoalloc_core.base.journal import Journal, digest
from evoalloc_core.records.tables import LlmCall

_PREFIX = "llm/"
_GIVEN_UP = "given-up/"


class Tries:
    """Every try at one request, those from before a resume too."""

    def __init__(self, journal: Journal, key: str, about: str = "") -> None:
        self._journal, self._key = journal, key
        if about and not journal.get(self._entry(0)):  # store format 1 has no digest in its keys
            self._key = f"{key}/{digest(about)}"
        self.calls: list[LlmCall] = []
        while entry := journal.get(self._entry(len(self.calls))):
            self.calls.append(LlmCall(**entry))

    def add(self, call: LlmCall) -> None:
        self._journal.put(self._entry(len(self.calls)), asdict(call))
        self.calls.append(call)

    def amend(self, call: LlmCall) -> None:
        """Replace the last try, which was added before its end was known."""
        self._journal.put(self._entry(len(self.calls) - 1), asdict(call))
        self.calls[-1] = call

    @property
    def given_up(self) -> bool:
        """Whether the run went on without a reply. If it stopped instead, a resume asks again."""
        return self._journal.get(f"{_GIVEN_UP}{self._key}") is not None

    def give_up(self) -> None:
        self._journal.put(f"{_GIVEN_UP}{self._key}", {"tries": len(self.calls)})

    def _entry(self, number: int) -> str:
        return f"{_PREFIX}{self._key}/{number:04d}"


def recorded_calls(journal: Journal) -> list[LlmCall]:
    """Every request in the journal, by key and then by try, whatever order they ended in."""
    entries = journal.entries()
    return [LlmCall(**entries[key]) for key in sorted(entries) if key.startswith(_PREFIX)]
