"""The agent's replies: JSON, asked for by schema and always validated here."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from evoalloc_core.allocation.allocator import Situation
from evoalloc_core.allocation.experience import Operation
from evoalloc_core.models.request import ALLOCATOR_ROLES, Request
from evoalloc_core.records.tables import Selectivity

Shape = TypeVar("Shape", bound=BaseModel)


class DecisionReply(BaseModel):
    reason: str = ""
    experience_ids: list[str] = []


class OpeningReply(DecisionReply):
    model_config = ConfigDict(title="decision")
    action: Literal["FULL_EVAL", "PARTIAL_EVAL", "DISCARD"]


class AllOrNothingReply(DecisionReply):
    model_config = ConfigDict(title="decision")
    action: Literal["FULL_EVAL", "DISCARD"]


class ContinuationReply(DecisionReply):
    model_config = ConfigDict(title="continuation")
    action: Literal["CONTINUE_TO_FULL", "STOP"]


class ExperienceUpdate(BaseModel):
    model_config = ConfigDict(title="experience_update")
    operations: list[Operation]

    @field_validator("operations", mode="before")
    @classmethod
    def _one_by_one(cls, operations: Any) -> Any:
        """A malformed operation must not cost the others their turn."""
        return (
            [Operation.salvage(item) for item in operations[:50]]
            if isinstance(operations, list)
            else operations
        )


class StrategyUpdate(BaseModel):
    model_config = ConfigDict(title="strategy_update")
    selectivity: Selectivity
    text: str = Field(min_length=1)
    rationale: str = ""


class NoAnswer(Exception):
    """The model gave no usable reply. The message says why."""


def consult(situation: Situation, request: Request, shape: type[Shape]) -> Shape:
    """Ask, and once more with the reason if the reply is unusable. Raises `NoAnswer` or `LimitReached`."""
    if request.role not in ALLOCATOR_ROLES:
        raise ValueError(f"Add the role {request.role!r} to AllocatorRole, so that its cost is counted.")
    request, fault = replace(request, schema=shape), ""
    for attempt in (0, 1):
        note = "\n\n" + situation.prompts.render("allocate_retry", fault=fault) if fault else ""
        shorter = tuple(text + note for text in request.shorter)
        reply = situation.ask(
            replace(request, key=f"{request.key}/{attempt}", user=request.user + note, shorter=shorter)
        )
        fault = f"the reply was {reply.trouble}" if reply.trouble else "it held no JSON object"
        for found in _objects(reply.answer):
            try:
                return shape.model_validate(found)
            except ValidationError as error:
                first = error.errors()[0]
                fault = f"`{'.'.join(map(str, first['loc']))}`: {first['msg']}"
    raise NoAnswer(fault)


def _objects(text: str) -> Iterator[object]:
    """The outermost JSON objects in a reply, last first: prose may quote one before giving its own."""
    text = text[-50_000:]
    decoder, found, end = json.JSONDecoder(strict=False), [], 0
    for brace in list(re.finditer(r'\{\s*"', text))[:200]:
        if brace.start() >= end:
            try:
                value, end = decoder.raw_decode(text, brace.start())
            except (ValueError, RecursionError):
                continue
            found.append(value)
    yield from reversed(found)
