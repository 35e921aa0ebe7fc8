"""Times `run` in benchmark.py, and checks that its result is the original code's. It needs no edit.

Each call has a new process and a new home folder, so nothing that was cached lasts until the next.
"""

import cProfile
import dataclasses
import functools
import hashlib
import importlib
import os
import pstats
import tempfile
from collections.abc import Mapping, Set
from pathlib import Path
from random import Random
from time import perf_counter  # bound before the candidate is imported, and could replace it
from typing import Any

BENCHMARK = "benchmark"
DIGITS = 9  # floats must agree to this many significant digits


def instances() -> list[dict[str, Any]]:
    """A run calls this once, on the original code, and keeps the list."""
    return [_instance(number) for number in range(4)]


def holdout() -> list[dict[str, Any]]:
    """Inputs that the search never sees."""
    return [_instance(number) for number in range(4, 6)]


def evaluate_instance(program_path: str, instance: dict[str, Any]) -> dict[str, Any]:
    """The score is in seconds."""
    seconds, result = _call("measure", instance["input"])
    if result != instance["result"]:
        feedback = "The benchmark's result differs from the original code's, and must be the same."
        return {"valid": False, "feedback": feedback}
    return {"score": seconds, "feedback": _profile()}


def _instance(number: int) -> dict[str, Any]:
    _, result = _call("measure", number)
    if number == 0 and _call("measure", number)[1] != result:
        raise ValueError(
            f"run() in {BENCHMARK}.py gave two results for one input. Use only `rng` for chance."
        )
    return {"input": number, "result": result}


@functools.cache
def _profile() -> str:
    return str(_call("profile", 0))


def _call(function: str, number: int) -> Any:
    from evoalloc.kit import call  # here, so that a test runner can import this file without EvoAlloc

    return call(__file__, "in_candidate", function, number)


# What follows runs in the candidate's process.


def in_candidate(function: str, number: int) -> object:
    """`measure` or `profile` the benchmark on the input of this number."""
    with tempfile.TemporaryDirectory() as home:
        tempfile.tempdir = os.environ["HOME"] = os.environ["TMPDIR"] = home
        benchmark = importlib.import_module(BENCHMARK)
        data = benchmark.make_input(Random(number))
        return {"measure": measure, "profile": profile}[function](benchmark.run, data)


def measure(run: Any, data: object) -> tuple[float, str]:
    """The seconds that a call takes, and a digest of its result."""
    began = perf_counter()
    result = run(data)
    seconds = perf_counter() - began
    if result is None:
        raise TypeError(f"run() in {BENCHMARK}.py must return what it computed, so that it can be checked.")
    return seconds, hashlib.sha256(_text(result).encode()).hexdigest()[:16]


def profile(run: Any, data: object) -> str:
    """Where the time goes, for the model that proposes."""
    profiler = cProfile.Profile()
    profiler.runcall(run, data)
    rows = vars(pstats.Stats(profiler))["stats"]  # by function: _, calls, own time, time with callees, _
    total, here = sum(row[2] for row in rows.values()), f"{Path.cwd()}/"
    ours = [key for key in rows if key[0].startswith(here) and key[2] != "run"]
    shown = sorted(ours, key=lambda key: -rows[key][3])[:5] + sorted(rows, key=lambda key: -rows[key][2])[:5]
    lines = []
    for key in dict.fromkeys(shown):
        (file, _, name), (_, calls, own, whole, _) = key, rows[key]
        place = f" in {file.removeprefix(here)}" if key in ours else ""
        lines.append(f"{name}{place}: {whole / total:.0%} ({own / total:.0%} own), {calls} calls")
    return "Share of the time: " + "; ".join(lines)


def _text(value: Any) -> str:
    """The same for equal results. A lazy one is refused, as its work would escape the clock."""
    if isinstance(value, float):
        return f"{value + 0.0:.{DIGITS}g}"
    if isinstance(value, int) and value.bit_length() > 1000:  # Python refuses to write a huge one in decimal
        return hex(value)
    if value is None or isinstance(value, (int, str, bytes)):
        return ascii(value)
    if isinstance(value, (list, tuple)):
        return f"[{','.join(map(_text, value))}]"
    if isinstance(value, (Mapping, Set)):
        return f"{{{','.join(sorted(map(_text, value.items() if isinstance(value, Mapping) else value)))}}}"
    if dataclasses.is_dataclass(value):
        return _text([getattr(value, field.name) for field in dataclasses.fields(value)])
    if hasattr(value, "tolist"):
        return _text(value.tolist())
    raise TypeError(
        f"run() in {BENCHMARK}.py gave a {type(value).__name__}, which cannot be compared. "
        "Return numbers, text, lists, dicts, sets, dataclasses or arrays, as with list() or str()."
    )
