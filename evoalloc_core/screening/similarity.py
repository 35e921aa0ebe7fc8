"""Rejecting what an embedding model finds too like an earlier program, unless a judge model disagrees."""

import json
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from evoalloc_core.base.prompts import Prompts, clip
from evoalloc_core.base.shelf import Shelf
from evoalloc_core.base.threads import fan_out
from evoalloc_core.budget.meter import LimitReached
from evoalloc_core.models import vectors
from evoalloc_core.models.request import Ask, Request
from evoalloc_core.programs import diffs
from evoalloc_core.records.tables import Candidate
from evoalloc_core.screening.fingerprint import constants_of
from evoalloc_core.settings.search import ScreenSettings

WINDOW = 256
"""A candidate is compared with its parent and at most this many others, the latest with its constants.

An index would not bound the cost: versions of one program all lie in one small cluster.
"""


@dataclass(frozen=True)
class _Known:
    candidate: Candidate
    vector: vectors.Vector


class Similarity:
    """Remembers every program that it has let through, so generations must come in order."""

    def __init__(
        self,
        filenames: Sequence[str],
        settings: ScreenSettings,
        prompts: Prompts,
        earlier: Iterable[Candidate] = (),
    ) -> None:
        self._filenames, self._settings, self._prompts = filenames, settings, prompts
        self._groups: defaultdict[str | None, tuple[str, ...]] = defaultdict(tuple)
        self._known = Shelf[_Known](2 * WINDOW)
        for candidate in earlier:
            self.remember(candidate)

    def remember(self, candidate: Candidate) -> None:
        """Take note of a candidate that already has its verdict."""
        if candidate.screen == "passed" and candidate.embedding and candidate.candidate_id not in self._known:
            self._remember(_Known(candidate, vectors.unpack(candidate.embedding)))

    def check(
        self,
        candidates: Sequence[Candidate],
        ask: Ask,
        halted: threading.Event,
        denied: Callable[[str], bool] = lambda name: False,
    ) -> list[Candidate]:
        """The candidates with their verdicts. One that cannot be embedded passes, as does one that reopens.

        None is rejected for being like a program that is `denied`, as that one's worth is unknown.
        """
        if (model := self._settings.embedding_model) is None:
            return list(candidates)
        embedded = fan_out(partial(self._embed, model.name, ask), candidates, halted)
        touched = {candidate.embedding_group for candidate in embedded}
        before = {group: self._groups[group] for group in touched}
        try:
            return [self._compare(candidate, ask, denied) for candidate in embedded]
        except BaseException:
            self._groups.update(before)  # or a retry would find each candidate too like itself
            raise

    def _embed(self, model: str, ask: Ask, candidate: Candidate) -> Candidate:
        if candidate.screen != "passed" or not candidate.code or candidate.reopens:
            return candidate
        own = candidate.candidate_id
        request = Request(
            key=f"embed/{own}",
            about=candidate.code,
            role="embed",
            model=model,
            system="",
            user=candidate.code,
            embedding=True,
            candidate_id=own,
        )
        try:
            reply = ask(request)
        except LimitReached:
            return candidate
        if reply.trouble:
            return candidate
        group = f"{reply.model} {len(reply.text)} {constants_of(candidate.code, self._filenames)}"
        return replace(candidate, embedding=reply.text, embedding_group=group)

    def _compare(self, candidate: Candidate, ask: Ask, denied: Callable[[str], bool]) -> Candidate:
        if not candidate.embedding:
            return candidate
        new = _Known(candidate, vectors.unpack(candidate.embedding))
        rivals = [rival for rival in self._rivals(candidate) if not denied(rival.candidate.candidate_id)]
        if candidate.parent_id and rivals:
            cosines = np.array([rival.vector for rival in rivals]) @ new.vector
            nearest, cosine = rivals[int(cosines.argmax())].candidate, round(float(cosines.max()), 4)
            judge = self._settings.judge_model
            if cosine >= self._settings.similarity and (
                judge is None or finds_same(judge, nearest, candidate, self._prompts, ask)
            ):
                detail = f"it is too like {nearest.candidate_id} (cosine {cosine:g})"
                return replace(candidate, screen="similar", screen_detail=detail)
        self._remember(new)
        return candidate

    def _rivals(self, candidate: Candidate) -> list[_Known]:
        rivals = [self._known[name] for name in self._groups[candidate.embedding_group]]
        parent = self._known.get(candidate.parent_id or "")
        if parent and parent.candidate.embedding_group == candidate.embedding_group:
            rivals.append(parent)
        return rivals

    def _remember(self, known: _Known) -> None:
        name, group = known.candidate.candidate_id, known.candidate.embedding_group
        self._known[name] = known
        self._groups[group] = (*self._groups[group], name)[-WINDOW:]


_LONGEST = 24_000


def finds_same(model: str, earlier: Candidate, candidate: Candidate, prompts: Prompts, ask: Ask) -> bool:
    """Only a plain `SAME` rejects: a lost idea costs more than a spare evaluation."""
    before, after = earlier.code or "", candidate.code or ""
    change = "\n".join(diffs.unified(before.splitlines(), after.splitlines(), context=3))
    if len(change) > _LONGEST:  # the part cut off might be the one that matters
        return False
    request = Request(
        key=f"judge/{candidate.candidate_id}",
        about=before + after,
        role="judge",
        model=model,
        system=prompts.render("judge_system"),
        user=prompts.render("judge", earlier=json.dumps(clip(before, _LONGEST)), change=json.dumps(change)),
        candidate_id=candidate.candidate_id,
    )
    try:
        reply = ask(request)
    except LimitReached:
        return False
    answer = reply.answer.strip()
    return not reply.trouble and answer.rpartition("\n")[2].strip(" *`.").upper() == "SAME"
