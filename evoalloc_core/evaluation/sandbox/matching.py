"""Exact match of a model's reply with an expected answer, allowing for how replies are dressed."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal

_FENCED = re.compile(r"```[^\n`]*\n(.*?)```", re.DOTALL)
_MARKED = re.compile(r"(?<!this )\banswer\**(?:\s*:|\s+is\b:?)(?:\*\*(?=\s))?|<answer>", re.IGNORECASE)
_BOXED = re.compile(r"\\boxed\{((?:[^{}]|\{[^{}]*\})*)\}")
_WHOLE = r"(0|[1-9][0-9]*|[1-9][0-9]{0,2}(,[0-9]{3})+|(?=\.[0-9]))"
_NUMBER = re.compile(rf"[-+]?{_WHOLE}(\.[0-9]+)?(e[-+]?[0-9]{{1,3}})?")
_ONLY_A_NUMBER = re.compile(rf"-?{_WHOLE}(\.(0+|[0-9]*[1-9]))?(e[-+][0-9]{{1,3}})?")
"""Not `007`, `3.10`, `+44` or `2e3`, which may be a code or a version."""
_WRAPPED = re.compile(r"\\text(?:bf)?\{([^{}]+)\}|\(([A-Za-z])\)")
_PAIRS = ("**", "``", '""', "''", "“”", "‘’", "$$")
_SPELLINGS = str.maketrans("\N{MINUS SIGN}’", "-'")


def exact_match(reply: str, answer: object) -> bool:
    """Whether the reply is the answer, or ends in it after `Answer:`, in `\\boxed{}` or in a code fence.

    Letter case, spacing, enclosing quotes and a final full stop do not count. JSON is compared as data, and
    numbers by value, unless the answer is text that may be a code or a version, such as `007` or `3.10`.
    """
    expected = _data(answer) if isinstance(answer, str) else answer
    return any(_same(_data(said), expected) for said in _readings(reply))


def _readings(reply: str) -> Iterator[str]:
    """The whole reply, after any reasoning, and then what it marks as its answer. Of several, the last."""
    reply = reply.rpartition("</think>")[2].partition("<think>")[0]
    yield reply
    boxes = list(_BOXED.finditer(reply))
    if not (marks := [*_MARKED.finditer(reply), *(boxes or _FENCED.finditer(reply))]):
        return
    last = max(marks, key=lambda mark: mark.end())
    if last.re is _MARKED:
        marked = reply[last.end() :].partition("</answer>")[0]
        yield marked
        yield marked.rstrip().removesuffix(".").removesuffix("**")  # as in **Answer: yes**
        yield from (box[1] for box in boxes[-1:] if box[1] in marked.split())  # said again, in a sentence
    else:
        yield last[1]
        yield _MARKED.split(last[1])[-1]


def _data(text: str) -> object:
    """The object or array that the text is in JSON, or else the text."""
    bare = _undressed(text)
    try:
        return json.loads(bare) if bare.startswith(("{", "[")) else text
    except (ValueError, RecursionError):
        return text


def _same(said: object, expected: object) -> bool:
    if isinstance(said, dict) and isinstance(expected, dict):
        return said.keys() == expected.keys() and all(_same(said[key], expected[key]) for key in said)
    if isinstance(said, list) and isinstance(expected, list):
        return len(said) == len(expected) and all(map(_same, said, expected))
    if isinstance(said, (dict, list)) or isinstance(expected, (dict, list)):
        return False
    ours, theirs = _normalised(expected), _normalised(said)
    by_value = type(expected) in (int, float) or _ONLY_A_NUMBER.fullmatch(ours)
    if by_value and _NUMBER.fullmatch(theirs):
        return Decimal(theirs.replace(",", "")) == Decimal(ours.replace(",", ""))
    return theirs == ours


def _normalised(value: object) -> str:
    text = _undressed(value if isinstance(value, str) else json.dumps(value, default=str))
    return " ".join(unicodedata.normalize("NFC", text).lower().split()).translate(_SPELLINGS)


def _undressed(text: str) -> str:
    """Never empty unless the text is, so that no reply at all does not match an answer of `.` or `**`."""
    text = text.strip()
    while True:
        if len(text) > 2 and text[0] + text[-1] in _PAIRS:
            text = text[1:-1].strip() or text[0]
        elif len(text) > 1 and text[-1] in ".。" and text[-2] != ".":
            text = text[:-1].rstrip()
        elif wrapped := _WRAPPED.fullmatch(text):
            text = wrapped[1] or wrapped[2]
        else:
            return text
