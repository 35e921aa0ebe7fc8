"""Where paid results wait, under keys that say what they are, until their generation is committed."""

from collections.abc import Mapping
from typing import Any, Protocol


class Journal(Protocol):
    """One generation's paid results. Safe to use from many threads."""

    def get(self, key: str) -> Mapping[str, Any] | None:
        """The JSON object stored under `key`, if there is one."""

    def put(self, key: str, value: Mapping[str, Any]) -> None:
        """Store a JSON object. It is durable when this returns."""

    def entries(self) -> Mapping[str, Mapping[str, Any]]:
        """A copy of everything stored so far."""


class MemoryJournal:
    """A journal for callers that keep no store."""

    def __init__(self, entries: Mapping[str, Mapping[str, Any]] | None = None) -> None:
        self._entries = dict(entries or {})

    def get(self, key: str) -> Mapping[str, Any] | None:
        return self._entries.get(key)

    def put(self, key: str, value: Mapping[str, Any]) -> None:
        self._entries[key] = value

    def entries(self) -> Mapping[str, Mapping[str, Any]]:
        return dict(self._entries)
