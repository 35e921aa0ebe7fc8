"""Rejecting, for free, what cannot be worth an evaluation."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from evoalloc_core.programs import blocks
from evoalloc_core.programs.fingerprint import Unparsable, fingerprint
from evoalloc_core.records import Candidate


class Screen:
    """Remembers every program that has passed, so candidates must come in order."""

    def __init__(
        self, filename: str, earlier: Iterable[Candidate] = (), companions: Sequence[str] = ()
    ) -> None:
        self._filename, self._companions = filename, companions
        self._seen = {c.fingerprint: c.candidate_id for c in earlier if c.screen == "passed"}

    def check(self, candidate: Candidate, parent_code: str | None) -> Candidate:
        """The candidate with its verdict. A seed has no parent, and passes even if it does not parse."""
        if candidate.code is None:
            return replace(candidate, screen="no_edit")
        if parent_code is not None and not _same_frozen_text(parent_code, candidate.code):
            return replace(candidate, screen="frozen", screen_detail="it changes text outside the blocks")
        try:
            mark = fingerprint(candidate.code, self._filename, self._companions)
        except Unparsable as fault:
            if parent_code is None:
                return candidate
            return replace(candidate, screen="syntax", screen_detail=str(fault))
        first = self._seen.setdefault(mark, candidate.candidate_id)
        if first != candidate.candidate_id:
            return replace(
                candidate, fingerprint=mark, screen="duplicate", screen_detail=f"it repeats {first}"
            )
        return replace(candidate, fingerprint=mark)


def _same_frozen_text(before: str, after: str) -> bool:
    try:
        return blocks.frozen(before) == blocks.frozen(after)
    except blocks.UnbalancedMarkers:
        return False
