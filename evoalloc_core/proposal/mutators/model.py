"""Proposals from a language model."""

import json
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Literal

from evoalloc_core.base.prompts import Prompts, clip
from evoalloc_core.base.text import fenced
from evoalloc_core.budget.meter import LimitReached
from evoalloc_core.models.request import Ask, Request
from evoalloc_core.programs import blocks, bundle
from evoalloc_core.programs.edits import UnusableReply, apply_reply
from evoalloc_core.proposal.mutator import Assignment, Attempt, Program, Proposal

_TROUBLES = {
    "empty": "the reply was empty",
    "truncated": "the reply was cut off at the token limit; write less",
    "overflow": "the program does not fit in the model's context",
    "refused": "the provider refused to answer",
}


@dataclass(frozen=True)
class _Room:
    """The characters that each part of a prompt may take. The parent's blocks are always whole."""

    frozen: int
    inspiration: int
    notes: int
    inspirations: int


_ROOMS = (_Room(16_000, 8_000, 2_000, 4), _Room(3_000, 3_000, 600, 1), _Room(400, 1_000, 200, 0))
"""The usual prompt, then its stand-ins for a context that overflows."""


@dataclass(frozen=True)
class _Listing:
    """A program as a prompt shows it."""

    code: str
    """Fenced."""
    score: str | None
    metrics: str
    feedback: str


class ModelMutator:
    """Asks for an edit, and asks again with the reason if it is of no use."""

    def __init__(
        self,
        *,
        description: str,
        filename: str,
        direction: Literal["maximize", "minimize"],
        prompts: Prompts,
        attempts: int,
    ) -> None:
        self._filename = filename
        self._prompts = prompts
        self._attempts = attempts
        self._system = prompts.render("propose_system", description=description, direction=direction)

    def propose(self, assignment: Assignment, ask: Ask) -> Proposal:
        if (model := assignment.model) is None:
            raise ValueError("the assignment names no model")
        operator: str = assignment.operator
        if assignment.broken:
            operator = "repair"
            assignment = replace(
                assignment, parent=assignment.broken, inspirations=(), attempts=(), lessons=()
            )
        if operator == "crossover" and not assignment.inspirations:
            operator = "rewrite"
        fault = previous = ""
        for attempt in range(self._attempts):
            user, *shorter = dict.fromkeys(
                self._prompt(assignment, operator, room, fault, previous) for room in _ROOMS
            )
            request = Request(
                key=f"propose/{assignment.candidate_id}/{attempt}",
                about=assignment.parent.code,
                role="propose",
                model=model,
                system=self._system,
                user=user,
                shorter=tuple(shorter),
                candidate_id=assignment.candidate_id,
            )
            try:
                reply = ask(request)
            except LimitReached:
                if not attempt:
                    raise
                break  # what was paid for stays on record, as a failed proposal
            try:
                if reply.trouble:
                    raise UnusableReply(_TROUBLES[reply.trouble])
                edit = apply_reply(assignment.parent.code, reply.text)
            except UnusableReply as reason:
                fault, previous = str(reason), reply.text
            else:
                return Proposal(
                    code=edit.code, operator=operator, description=edit.description, model=reply.model
                )
            if reply.trouble == "overflow":
                break
        return Proposal(code=None, operator=operator, model=model, fault=fault)

    def _prompt(self, assignment: Assignment, operator: str, room: _Room, fault: str, previous: str) -> str:
        parent = assignment.parent
        count = max(room.inspirations, operator == "crossover")
        others = [
            # Their frozen text is the parent's.
            self._listing(other, clip(_abridge(other.code, 0), room.inspiration), room.notes // 4)
            for other in assignment.inspirations[:count]
        ]
        return self._prompts.render(
            f"propose_{operator}",
            filename=self._filename,
            parent=self._listing(parent, _abridge(parent.code, room.frozen), room.notes),
            others=others,
            lessons=assignment.lessons if room.inspirations else (),
            attempts=[
                _quoted(attempt, room.notes // 4) for attempt in assignment.attempts if room.inspirations
            ],
            blocks=len(blocks.editable(parent.code)) if blocks.START in parent.code else 0,
            aim=None if assignment.block is None else _aim(parent.code, assignment.block),
            bundled=bundle.is_separator(parent.code.partition("\n")[0] + "\n"),
            fault=fault,
            previous=fenced(clip(previous, room.notes)) if previous.strip() else "",
        )

    def _listing(self, program: Program, code: str, limit: int) -> _Listing:
        metrics = json.dumps(dict(program.metrics), ensure_ascii=False, sort_keys=True, default=str)
        return _Listing(
            code=fenced(code, PurePath(self._filename).suffix.removeprefix(".")),
            score=None if program.score is None else f"{program.score:.10g}",
            metrics=clip(metrics, limit) if program.metrics else "",
            feedback=fenced(clip(program.feedback, limit)) if program.feedback.strip() else "",
        )


def _aim(code: str, block: int) -> str:
    """A block's number, and its first line to know it by."""
    first = blocks.bodies(code)[block].strip().partition("\n")[0]
    return f"{block + 1}, which begins with {json.dumps(first[:80], ensure_ascii=False)}"


def _quoted(attempt: Attempt, limit: int) -> str:
    outcome = {"failed": clip(attempt.failure, limit)} if attempt.score is None else {"score": attempt.score}
    return json.dumps({"edit": clip(attempt.description, limit), **outcome}, ensure_ascii=False)


def _abridge(code: str, limit: int) -> str:
    """`code` with about `limit` characters of its frozen text: the whole lines at the ends of each part."""
    parts = blocks.frozen(code)
    if sum(map(len, parts)) > limit:
        parts = [_ends(part, limit // (2 * len(parts))) for part in parts]
    return "".join(part + body for part, body in zip(parts, [*blocks.bodies(code), ""], strict=True))


def _ends(text: str, limit: int) -> str:
    kept: list[str] = []
    position = 0
    for line in blocks.split_lines(text):
        near = position + len(line) <= limit or len(text) - position <= limit
        position += len(line)
        if near or blocks.START in line or blocks.END in line or bundle.is_separator(line):
            kept.append(line)
        elif kept[-1:] != ["[...]\n"]:
            kept.append("[...]\n")
    return "".join(kept)
