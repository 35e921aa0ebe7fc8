"""Records the numbers in an evaluator's loops, for `evoalloc check`.

`check` pastes this text into a copy of each Python file, so it runs in whichever process runs that file. It
writes beside the pipes that `report` uses, which every process of an evaluation can reach.
"""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType
from typing import Any

RECORDS = "probes"
"""The name of the file."""
MOST_VISITS = 2000
_MOST_BYTES = 24 * 2**20
_MOST_ENTRIES, _LONGEST_TUPLE, _DEPTH = 40, 8, 2

done: set[int] = set()
"""The probes that record no more. A hot loop pays only for a look at this."""
_visits: dict[int, int] = {}


def see(probe: int, *expressions: Callable[[], object]) -> None:
    """Append `[probe, time, [[which expression, path inside its value, number], ...]]`."""
    _visits[probe] = _visits.get(probe, 0) + 1
    if _visits[probe] >= MOST_VISITS:
        done.add(probe)
    found: list[tuple[int, str, float]] = []
    for index, expression in enumerate(expressions):
        try:
            if not _reads_an_iterator(expression):
                found += [(index, path, number) for path, number in _numbers(expression(), "", _DEPTH)]
        except Exception:  # noqa: BLE001 - such as a name that is not bound yet
            pass
    try:
        file = os.open(f"{os.environ['EVOALLOC_STEPS']}/{RECORDS}", os.O_WRONLY | os.O_APPEND)
    except (KeyError, OSError):
        done.add(probe)
        return
    if os.fstat(file).st_size < _MOST_BYTES:
        os.write(file, json.dumps([probe, time.time(), found]).encode() + b"\n")
    os.close(file)


def _reads_an_iterator(expression: Any) -> bool:
    """Evaluating it might use up what the evaluator has yet to read."""
    named = [expression.__globals__.get(name) for name in expression.__code__.co_names]
    local = [cell.cell_contents for cell in expression.__closure__ or ()]
    return any(hasattr(type(value), "__next__") for value in (*named, *local))


def _numbers(value: Any, path: str, depth: int) -> Iterator[tuple[str, float]]:
    if isinstance(value, (int, float)) or getattr(type(value), "__float__", None):
        if not getattr(value, "shape", ()):  # a scalar of numpy's or torch's too
            yield path, float(value)
    elif depth:
        for step, part in _parts(value):
            yield from _numbers(part, path + step, depth - 1)


def _parts(value: Any) -> list[tuple[str, object]]:
    if isinstance(value, (tuple, list)):
        return [(f"[{n}]", part) for n, part in enumerate(value)] if len(value) <= _LONGEST_TUPLE else []
    if isinstance(value, (type, ModuleType, FunctionType)):
        return []
    entries = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    names = [name for name in entries if isinstance(name, str)] if len(entries) <= _MOST_ENTRIES else []
    if entries is value:
        return [(f"[{json.dumps(name)}]", value[name]) for name in names]
    return [(f".{name}", entries[name]) for name in names if not name.startswith("_")]
