"""The journal: whatever a generation cannot derive again, kept by key until the generation is committed."""

import hashlib
from collections.abc import Mapping
from typing import Any, Protocol


def digest(text: str) -> str:
    """Identifies a text in a key, so that what was paid for one program is never used for another."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


class Journal(Protocol):
    """One generation's proposals, model replies and evaluation results. Safe to use from many threads."""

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
