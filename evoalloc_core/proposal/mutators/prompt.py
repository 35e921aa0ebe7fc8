"""The user message that asks for a proposal, fitted to a budget of tokens."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import PurePath
from typing import Any

from evoalloc_core.base.prompts import Prompts, clip
from evoalloc_core.base.text import fenced
from evoalloc_core.programs import blocks, bundle
from evoalloc_core.programs.excerpts import abridged, differences
from evoalloc_core.programs.fences import outer_bar
from evoalloc_core.programs.languages import is_text
from evoalloc_core.proposal.mutator import Assignment, Attempt, Program, Weakness

BYTES_PER_TOKEN = 3
"""On the safe side for code. Prose has about 4."""
MOST_NAMES = 12
_ALL = 10**9

Room = Mapping[str, int]
"""How much of each part a prompt shows: characters of a text, or items of a list."""

_LEAST: Room = {"notes": 200, "frozen": 400, "weaknesses": 0, "attempts": 0, "lessons": 0}
_LEAST_SECOND_PARENT = 1000
_BY_USEFULNESS = (
    ("notes", 600),  # feedback, metrics, and a reply that could not be used
    ("frozen", 3000),
    ("second parent", 8000),
    ("second parent", _ALL),
    ("weaknesses", 2),
    ("attempts", _ALL),
    ("notes", 2000),
    ("weaknesses", _ALL),
    ("lessons", _ALL),
    ("frozen", 8000),
    *((f"inspiration {number}", 2000) for number in range(4)),
    ("frozen", 16_000),
    *((f"inspiration {number}", size) for size in (8000, _ALL) for number in range(4)),
)
"""What is added to the least prompt, in order. An addition that does not fit is passed over."""
_MOST: Room = {**_LEAST, **dict(_BY_USEFULNESS)}


@dataclass(frozen=True)
class _Listing:
    """A program as a prompt shows it."""

    code: str
    """Fenced."""
    score: str | None
    metrics: str
    feedback: str
    as_diff: bool
    """Whether `code` is only how it differs from the parent."""


class ProposalPrompt:
    """One assignment's prompt, at any size. The parent's editable code is always whole."""

    def __init__(
        self,
        prompts: Prompts,
        files: Sequence[str],
        assignment: Assignment,
        operator: str,
        needed: Sequence[str] = (),
    ) -> None:
        """`needed` are the names that frozen code relies on."""
        self._needed = [clip(name, 80) for name in needed[:MOST_NAMES]]
        self._prompts, self._filename, self._assignment = prompts, ", ".join(files), assignment
        self._operator, code = operator, assignment.parent.code
        self._abridged = cache(abridged)
        self._differences = cache(partial(differences, abridged(code, 0)))
        self._blocks = len(blocks.editable(code)) if blocks.has_markers(code) else 0
        self._backticks = len(outer_bar(code)) if any(map(is_text, files)) or "```" in code else None
        self._aim = None if assignment.block is None else _aim(code, assignment.block)
        self._texts: dict[object, str] = {}

    def room(self, tokens: int) -> Room:
        """The most useful that adds at most `tokens` to the least."""
        if self._size(_MOST) <= (allowed := tokens * BYTES_PER_TOKEN):
            return _MOST
        return self._fitted(self._size(_LEAST) + allowed)

    def shorter(self, room: Room, fault: str, previous: str) -> list[str]:
        """Ever shorter versions of `text`. Fitting them takes dozens of renderings."""
        _, *texts = dict.fromkeys(self.text(each, fault, previous) for each in (room, *self.smaller(room)))
        return texts

    def smaller(self, room: Room) -> tuple[Room, Room]:
        """For a model whose context overflows: halfway from `room` to the least, and the least."""
        return self._fitted((self._size(_LEAST) + self._size(room)) // 2), _LEAST

    def text(self, room: Room, fault: str = "", previous: str = "") -> str:
        """`render`, but only once for what was rendered to learn its size."""
        if (key := (*room.items(), fault, previous)) not in self._texts:
            self._texts[key] = self.render(room, fault, previous)
        return self._texts[key]

    def render(
        self, room: Room, fault: str = "", previous: str = "", *, template: str | None = None, **more: object
    ) -> str:
        """`previous` is a reply that could not be used, and `fault` says why.

        `template` takes the place of the operator's. `more` adds to its variables, or replaces some.
        """
        variables, hints = self.variables(room, fault, previous) | more, self._assignment.hints
        text = self._prompts.render(template or f"propose_{self._operator}", **variables)
        # A template of their own, so that hints reach a prompt that the user has replaced.
        return f"{text}\n\n{self._prompts.render('propose_hints', hints=hints)}" if hints else text

    def variables(self, room: Room, fault: str = "", previous: str = "") -> dict[str, Any]:
        """What the operator's template is given."""
        assignment, parent, notes = self._assignment, self._assignment.parent, room["notes"]
        weaknesses = parent.weaknesses[: room["weaknesses"]]
        return {
            "filename": self._filename,
            "parent": self._listing(parent, self._abridged(parent.code, room["frozen"]), notes),
            "seconds": None if parent.seconds is None else f"{parent.seconds:g}",
            "timed_out": parent.timed_out,
            "best_score": _score(assignment.best_score),
            "weaknesses": [_weakness(each, notes // 2) for each in weaknesses],
            "feedback_by_instance": any(each.feedback for each in weaknesses),
            "others": self._others(room),
            "lessons": assignment.lessons[: room["lessons"]],
            "attempts": [_attempt(each, notes // 4) for each in assignment.attempts[: room["attempts"]]],
            "angle": assignment.angle,
            "blocks": self._blocks,
            "backticks": self._backticks,
            "needed": self._needed,
            "aim": self._aim,
            "bundled": bundle.is_separator(parent.code.partition("\n")[0] + "\n"),
            "fault": fault,
            "previous": fenced(clip(previous, notes)) if previous.strip() else "",
        }

    def _fitted(self, limit: int) -> Room:
        if self._size(_MOST) <= limit:
            return _MOST
        room = _LEAST
        for part, amount in _BY_USEFULNESS:
            if self._size(larger := {**room, part: amount}) <= limit:
                room = larger
        return room

    def _size(self, room: Room) -> int:
        return len(self.text(room).encode(errors="replace"))

    def _others(self, room: Room) -> list[_Listing]:
        """Each is whole, or else a diff, or else left out. Only a second parent is ever cut."""
        listings = []
        for number, other in enumerate(self._assignment.inspirations):
            needed = self._operator == "crossover" and number == 0
            part = "second parent" if needed else f"inspiration {number}"
            if not (limit := room.get(part, _LEAST_SECOND_PARENT if needed else 0)):
                continue
            code = whole = self._abridged(other.code, 0)  # its frozen text is the parent's
            if len(whole) > limit:
                code = min(whole, self._differences(whole), key=len)
            if needed or len(code) <= limit:
                listings.append(self._listing(other, clip(code, limit), room["notes"] // 4, code != whole))
        return listings

    def _listing(self, program: Program, code: str, limit: int, as_diff: bool = False) -> _Listing:
        metrics = json.dumps(dict(program.metrics), ensure_ascii=False, sort_keys=True, default=str)
        return _Listing(
            code=fenced(code, "diff" if as_diff else PurePath(self._filename).suffix.removeprefix(".")),
            score=_score(program.score),
            metrics=clip(metrics, limit) if program.metrics else "",
            feedback=fenced(clip(program.feedback, limit)) if program.feedback.strip() else "",
            as_diff=as_diff,
        )


def _score(score: float | None) -> str | None:
    return None if score is None else f"{score:.10g}"


def _aim(code: str, block: int) -> str:
    """A block's number, and its first line to know it by."""
    first = blocks.bodies(code)[block].strip().partition("\n")[0]
    return f"{block + 1}, which begins with {json.dumps(first[:80], ensure_ascii=False)}"


def _attempt(attempt: Attempt, limit: int) -> str:
    failure = {"timed_out" if attempt.timed_out else "failed": clip(attempt.failure, limit)}
    outcome = failure if attempt.score is None else {"score": attempt.score}
    return json.dumps({"edit": clip(attempt.description, limit), **outcome}, ensure_ascii=False)


def _weakness(weakness: Weakness, limit: int) -> str:
    """Feedback may name the right answer, so it is not told together with the instance's position."""
    facts: dict[str, object] = {} if weakness.feedback else {"number": weakness.instance + 1}
    facts["score"] = float(f"{weakness.score:.6g}")
    if weakness.best_score is not None:
        facts["another_program_scored"] = float(f"{weakness.best_score:.6g}")
    if weakness.feedback:
        facts["feedback"] = clip(weakness.feedback, limit)
    if weakness.alike:
        facts["more_with_this_feedback"] = weakness.alike
    return json.dumps(facts, ensure_ascii=False)
