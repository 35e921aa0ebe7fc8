"""What a coding agent says of its own call: the cost, the tokens and the idea of its edit."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from evoalloc_core.base.text import one_line

_NUMBER = r"\d{1,9}(?:\.\d{1,12})?"
_AIDER_TOKENS = re.compile(
    rf"^Tokens: ({_NUMBER}k?) sent,[\w\s.,]{{0,60}}?({_NUMBER}k?)\s+received\.", re.MULTILINE
)
_RUNNING_COST = re.compile(
    rf"Cost:\s+\${_NUMBER}\s+message,\s+\$({_NUMBER})\s+session\."  # aider
    rf"|^mini-swe-agent \(step \d+, \$({_NUMBER})\):",
    re.MULTILINE,
)
_DESCRIPTION = re.compile(r"^[ *#]*DESCRIPTION[ *]*:[ *]*(\S.*)", re.MULTILINE)

_Tokens = Annotated[int, Field(ge=0, lt=10**12)]


class _TokenUsage(BaseModel):
    input_tokens: _Tokens = 0
    """Codex counts cached tokens in these. Claude Code gives them apart."""
    cache_creation_input_tokens: _Tokens = 0
    cache_read_input_tokens: _Tokens = 0
    output_tokens: _Tokens = 0


class _Item(BaseModel):
    text: str = ""


class _Event(BaseModel):
    """Claude Code's result, or one of Codex's events."""

    total_cost_usd: Annotated[float, Field(ge=0, lt=1e9)] | None = None
    usage: _TokenUsage | None = None
    result: str | None = None
    message: str = ""
    item: _Item = _Item()


@dataclass(frozen=True)
class CallReport:
    cost: float | None
    """US dollars, or None if it gave none."""
    input_tokens: int
    """With `output_tokens`, 0 if it gave none."""
    output_tokens: int
    description: str
    last_words: str
    """The last message among its JSON, if it printed any."""


def read_report(output: str) -> CallReport:
    """From standard output, in the form of Claude Code, Codex, aider or mini-swe-agent."""
    events = list(_events(output))
    costs = [event.total_cost_usd for event in events if event.total_cost_usd is not None]
    # mini-swe-agent shows $0.00 for a model whose price it does not know.
    costs = costs or [cost for found in _RUNNING_COST.findall(output) if (cost := float("".join(found)))]
    messages = [text for event in events if (text := event.result or event.message or event.item.text)]
    descriptions = _DESCRIPTION.findall("\n".join([output, *messages]))
    return CallReport(
        costs[-1] if costs else None,
        *_tokens(events, output),
        description=one_line(descriptions[-1], 300) if descriptions else "",
        last_words=messages[-1] if messages else "",
    )


def _events(output: str) -> Iterator[_Event]:
    """A JSON object on each line. With --verbose, Claude Code prints a list of them."""
    for line in output.split("\n"):
        if line.startswith(("{", "[{")):
            with suppress(ValueError, RecursionError):
                value = json.loads(line)
                for each in value if isinstance(value, list) else [value]:
                    with suppress(ValidationError):
                        yield _Event.model_validate(each)


def _tokens(events: Sequence[_Event], output: str) -> tuple[int, int]:
    """Read and written. An event has the total so far, and a line of aider's has one request's."""
    if usage := next((event.usage for event in reversed(events) if event.usage), None):
        cached = usage.cache_creation_input_tokens + usage.cache_read_input_tokens
        return usage.input_tokens + cached, usage.output_tokens
    pairs = _AIDER_TOKENS.findall(output)
    return sum(_count(sent) for sent, _ in pairs), sum(_count(received) for _, received in pairs)


def _count(text: str) -> int:
    return round(float(text.removesuffix("k")) * (1000 if text.endswith("k") else 1))
