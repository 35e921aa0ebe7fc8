"""Rejecting, for free, what cannot be worth an evaluation."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from evoalloc_core.base.shelf import Shelf
from evoalloc_core.programs import blocks
from evoalloc_core.records.tables import Candidate
from evoalloc_core.screening.fingerprint import Unparsable, fingerprint
from evoalloc_core.settings.search import ScreenSettings

PROGRAMS_IN_MEMORY = 128
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class Codes(Mapping[str, str]):
    """The text of each of these candidates."""

    def __init__(self, candidates: Mapping[str, Candidate]) -> None:
        self._candidates = candidates

    def __getitem__(self, candidate_id: str) -> str:
        return self._candidates[candidate_id].code or ""

    def __iter__(self) -> Iterator[str]:
        return iter(self._candidates)

    def __len__(self) -> int:
        return len(self._candidates)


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
        self._reopened_by: dict[str, str] = {}
        self.remembered = Shelf[Candidate](PROGRAMS_IN_MEMORY)
        """By id."""
        for candidate in earlier:
            self.remember(candidate)
        ids = list(self.remembered)
        if any(self._digested_again(c) != c for c in map(self.remembered.__getitem__, ids[:1] + ids[-1:])):
            self._exact, self._shapes = {}, {}
            for candidate in self.remembered.values():
                self._remember(self._digested_again(candidate))

    def check(
        self,
        candidate: Candidate,
        parent_code: str | None,
        denied: Callable[[str], bool] = lambda name: False,
    ) -> Candidate:
        """The candidate with its verdict. A seed has no parent, and passes even if it does not parse.

        `denied` says whether a candidate's case may be reopened. If so, a repeat of it passes.
        """
        if candidate.reopens:
            return self._remember(candidate)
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
            return self._repeat(candidate, first, "duplicate", f"it repeats {first}", denied)
        loosely = self._settings.near_duplicates and parent_code is not None
        if loosely and (first := self._shapes.get(shape, own)) != own:
            detail = f"it compiles to the same as {first}"
            return self._repeat(candidate, first, "near_duplicate", detail, denied)
        return self._remember(candidate)

    def remember(self, candidate: Candidate) -> None:
        """Take note of a candidate that already has its verdict."""
        if candidate.screen in ("passed", "similar"):  # embeddings are compared later
            self._remember(candidate)

    def latest(self, name: str, before: str | None = None) -> str:
        """The last candidate to pass with this one's program, or the last ahead of the candidate `before`."""
        while (later := self._reopened_by.get(name, before)) != before and later:
            name = later
        return name

    def _repeat(
        self, candidate: Candidate, first: str, verdict: str, detail: str, denied: Callable[[str], bool]
    ) -> Candidate:
        """One that passes takes the earlier text: an evaluator may tell the two apart, as by their length."""
        latest = self.latest(first, before=candidate.candidate_id)  # a retry checks a candidate again
        if not denied(latest):
            return replace(candidate, screen=verdict, screen_detail=detail)
        earlier = self.remembered[latest]
        same = replace(candidate, code=earlier.code, fingerprint=earlier.fingerprint, shape=earlier.shape)
        return self._remember(replace(same, reopens=latest, screen_detail=detail))

    def _digested_again(self, candidate: Candidate) -> Candidate:
        """Digests depend on the version of Python, and a run may be resumed under another."""
        if candidate.code is None or candidate.fingerprint is None:
            return candidate
        try:
            exact, shape = fingerprint(candidate.code, self._filename, self._companions)
        except Unparsable:
            return candidate
        return replace(candidate, fingerprint=exact, shape=shape)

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
        self.remembered[candidate.candidate_id] = candidate
        if candidate.reopens:
            self._reopened_by[candidate.reopens] = candidate.candidate_id
        self._exact.setdefault(candidate.fingerprint, candidate.candidate_id)
        self._shapes.setdefault(candidate.shape, candidate.candidate_id)
        if candidate.parent_id is None:
            self._longest = max(self._longest, 2 * len(candidate.code or ""))
        return candidate
