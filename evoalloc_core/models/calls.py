"""Requests in the journal: an entry for each try, under `llm/<request key>/<number>`."""

from dataclasses import asdict

from evoalloc_core.base.journal import Journal
from evoalloc_core.records.tables import LlmCall

_PREFIX = "llm/"


class Tries:
    """Every try at one request, those of earlier sittings too."""

    def __init__(self, journal: Journal, key: str) -> None:
        self._journal, self._key = journal, key
        self.calls: list[LlmCall] = []
        while entry := journal.get(self._entry(len(self.calls))):
            self.calls.append(LlmCall(**entry))

    def add(self, call: LlmCall) -> None:
        self._journal.put(self._entry(len(self.calls)), asdict(call))
        self.calls.append(call)

    def _entry(self, number: int) -> str:
        return f"{_PREFIX}{self._key}/{number:04d}"


def recorded_calls(journal: Journal) -> list[LlmCall]:
    """Every request in the journal, by key and then by try, whatever order they ended in."""
    entries = journal.entries()
    return [LlmCall(**entries[key]) for key in sorted(entries) if key.startswith(_PREFIX)]
