"""Turns an evaluator's objects into JSON values of bounded size. The host interprets them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from typing import Any

_KEYS = 200
_CHARACTERS = 20_000
_ITEMS = 1000
_DEPTH = 8
_CUT = "…"


def result(value: object) -> object:
    """A copy of bounded size. Each key has its own allowance, so a bulky metric cannot displace the score."""
    if not isinstance(value, Mapping):
        return _Abridger().copy(value, _DEPTH)
    copies = {}
    for position, (key, item) in enumerate(value.items()):
        copy = _Abridger().copy(item, _DEPTH)
        if position < _KEYS or isinstance(copy, (int, float)) or key in ("feedback", "error"):
            copies[str(key)[:200]] = copy
    return copies


def exactly(value: Any, depth: int = 100) -> Any:
    """A copy that JSON carries without loss. Raises `ValueError`, naming the obstacle, if there is none."""
    if depth == 0:
        raise ValueError("a value nested without end")
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(str(value))
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, (list, tuple)):
        return [exactly(item, depth - 1) for item in value]
    if not isinstance(value, dict):
        raise ValueError(f"a {type(value).__name__}")
    if not all(isinstance(key, str) for key in value):
        raise ValueError("a dict with a key other than text")
    return {key: exactly(item, depth - 1) for key, item in value.items()}


class _Abridger:
    def __init__(self) -> None:
        self._left = _CHARACTERS

    def copy(self, value: Any, depth: int) -> object:
        self._left -= 10
        if hasattr(value, "tolist") and hasattr(value, "shape"):
            if math.prod(value.shape) > _ITEMS:
                return f"<array of shape {tuple(value.shape)}>"
            value = value.tolist()
        if value is None or (isinstance(value, int) and abs(value) < 2**63):
            return value
        if isinstance(value, (bytes, bytearray)):
            value = value.decode(errors="replace")
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, (Mapping, list, tuple, set, frozenset)):
            return self._container(value, depth - 1) if depth else _CUT
        return _number(value)

    def _text(self, text: str) -> str:
        half = max(self._left // 2, 20)
        self._left -= len(text)
        return text if len(text) <= 2 * half else text[:half] + _CUT + text[-half:]

    def _container(self, value: Any, depth: int) -> object:
        keys = itertools.takewhile(lambda _: self._left > 0, value)
        if isinstance(value, Mapping):
            entries = {self._text(str(key)): self.copy(value[key], depth) for key in keys}
            return {**entries, _CUT: _CUT} if self._left <= 0 else entries
        items = [self.copy(item, depth) for item in keys]
        return [*items, _CUT] if len(items) < len(value) else items


def _number(value: Any) -> object:
    try:
        return float(value)
    except OverflowError:
        return math.inf
    except (TypeError, ValueError):
        return f"<{type(value).__name__}>"
