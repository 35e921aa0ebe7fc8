"""The supervisor's side of steps: values that are reported or printed, and holding those who report them."""

from __future__ import annotations

import contextlib
import math
import os
import re
from collections import deque
from pathlib import Path

from .command import COLOURS
from .reporting import GO_ON, VALUES

_LINE_BYTES = 4096
"""The rest of a longer line is not looked at."""


class StepQueue:
    """The steps of one evaluation that the host has yet to take."""

    def __init__(self, folder: Path, progress: str | None) -> None:
        """With a `progress` pattern, the steps are those of the output alone."""
        folder.mkdir()
        self.reported, self._go_on = (_named_pipe(folder / name) for name in (VALUES, GO_ON))
        self.values: deque[float] = deque()
        self._progress = re.compile(progress) if progress else None
        self._unended_line = self._unended_report = b""
        self._waiting = 0
        self._last = 0.0

    def read_reports(self) -> None:
        with contextlib.suppress(BlockingIOError):
            *lines, rest = (self._unended_report + os.read(self.reported, 2**16)).split(b"\n")
            self._unended_report, self._waiting = rest[:_LINE_BYTES], self._waiting + len(lines)
            for line in () if self._progress else filter(None, lines):
                self._add(line)

    def read_output(self, chunk: bytes) -> None:
        if self._progress:
            *lines, rest = re.split(rb"[\r\n]", self._unended_line + chunk)
            self._unended_line = rest[:_LINE_BYTES]
            for line in lines:
                text = COLOURS.sub("", line[:_LINE_BYTES].decode(errors="replace"))
                if found := self._progress.search(text):
                    self._add((found[1] or "").rstrip(".,;%"))

    def release(self) -> None:
        """Let all who have reported go on."""
        if self._waiting:
            with contextlib.suppress(BlockingIOError):
                os.write(self._go_on, b"." * self._waiting)
            self._waiting = 0

    def close(self) -> None:
        os.close(self.reported)
        os.close(self._go_on)

    def _add(self, text: str | bytes) -> None:
        """What is no finite number repeats the step before, so that later steps keep their places."""
        with contextlib.suppress(ValueError):
            if math.isfinite(value := float(text)):
                self._last = value
        self.values.append(self._last)


def _named_pipe(path: Path) -> int:
    os.mkfifo(path, 0o600)
    return os.open(path, os.O_RDWR | os.O_NONBLOCK)
