"""Rejecting, for free, what cannot be worth an evaluation."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from evoalloc_core.programs import blocks
from evoalloc_core.records.tables import Candidate
from evoalloc_core.screening.fingerprint import Unparsable, fingerprint
from evoalloc_core.settings.search import ScreenSettings

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class Screen:
    """Remembers every program that it has let through, so candidates must come in order."""

    def __init__(
        self,
        filename: str,
        earlier: Iterable[Candidate] = (),
        companions: Sequence[str] = (),
        settings: ScreenSettings | None = None,
    ) -> None:
        self._filename, self._companions = filename, companions
        self._settings = settings or ScreenSettings()
        self._longest = self._settings.max_characters
        self._exact: dict[str | None, str] = {}
        self._shapes: dict[str | None, str] = {}
        for candidate in earlier:
            if candidate.screen in ("passed", "similar"):  # embeddings are compared after this screen
                self._remember(candidate)

    def check(self, candidate: Candidate, parent_code: str | None) -> Candidate:
        """The candidate with its verdict. A seed has no parent, and passes even if it does not parse."""
        if candidate.code is None:
            return replace(candidate, screen="no_edit")
        if parent_code is not None and (unfit := self._unfit(candidate, candidate.code, parent_code)):
            return unfit
        try:
            exact, shape = fingerprint(candidate.code, self._filename, self._companions)
        except Unparsable as fault:
            if parent_code is None:
                return self._remember(candidate)
            return replace(candidate, screen="syntax", screen_detail=str(fault))
        candidate = replace(candidate, fingerprint=exact, shape=shape)
        own = candidate.candidate_id
        if (first := self._exact.get(exact, own)) != own:
            return replace(candidate, screen="duplicate", screen_detail=f"it repeats {first}")
        loosely = self._settings.near_duplicates and parent_code is not None
        if loosely and (first := self._shapes.get(shape, own)) != own:
            detail = f"it compiles to the same as {first}"
            return replace(candidate, screen="near_duplicate", screen_detail=detail)
        return self._remember(candidate)

    def _unfit(self, candidate: Candidate, code: str, parent_code: str) -> Candidate | None:
        if len(code) > self._longest:
            detail = f"it has {len(code):,} characters, and the limit is {self._longest:,}"
            return replace(candidate, code=None, screen="too_large", screen_detail=detail)
        if found := _UNSTORABLE.search(code):
            detail = f"it holds U+{ord(found[0]):04X}, which is not text"
            return replace(candidate, code=None, screen="not_text", screen_detail=detail)
        if not blocks.same_frozen(parent_code, code):
            return replace(candidate, screen="frozen", screen_detail="it changes text outside the blocks")
        return None

    def _remember(self, candidate: Candidate) -> Candidate:
        self._exact.setdefault(candidate.fingerprint, candidate.candidate_id)
        self._shapes.setdefault(candidate.shape, candidate.candidate_id)
        if candidate.parent_id is None:
            self._longest = max(self._longest, 2 * len(candidate.code or ""))
        return candidate
