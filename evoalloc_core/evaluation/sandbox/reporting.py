"""Sending steps to the supervisor, from any process or thread of an evaluation. `steps` is the other end."""

from __future__ import annotations

import contextlib
import io
import math
import os
import sys
from pathlib import Path
from typing import Any, SupportsFloat

FOLDER = "EVOALLOC_STEPS"
"""The environment variable that names the folder of two named pipes. It is set only in a run."""
VALUES, GO_ON = "values", "go-on"


def report(value: SupportsFloat | None) -> None:
    """Report a step: the score of one more case or, with `evaluation.steps: curve`, the score so far.

    It returns once the evaluation is to go on. If the candidate is stopped, its processes end here.
    Outside a run it does nothing.
    """
    if FOLDER in os.environ:
        _send(repr(as_number(value)))


def as_number(value: SupportsFloat | None) -> float:
    try:
        return math.nan if value is None else float(value)
    except (TypeError, ValueError):
        raise TypeError(f"A step's value must be one number, and not {value!r:.100}.") from None


def wait_at_each_line() -> None:
    """Make `print` return only once its line has been read, so that no work is done past a stop."""
    sys.stdout, sys.stderr = (
        io.TextIOWrapper(_WaitingOutput(number, "w", closefd=False), errors="replace", write_through=True)
        for number in (1, 2)
    )


class _WaitingOutput(io.FileIO):
    def write(self, data: Any, /) -> int:
        written = super().write(data)
        if b"\n" in bytes(data):
            _send("")
        return written


def _send(line: str) -> None:
    with contextlib.suppress(OSError, KeyError):  # the program may have removed the pipes, or the variable
        folder = Path(os.environ[FOLDER])
        with (folder / VALUES).open("r+b", 0) as values, (folder / GO_ON).open("r+b", 0) as go_on:
            values.write(line.encode() + b"\n")
            go_on.read(1)
