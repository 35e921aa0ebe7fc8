"""The commands of the settings: an evaluator that prints its result as JSON, and the gate."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import re
import select
import sys
import tempfile
import tty
from collections.abc import Sequence
from typing import IO, TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import subprocess

COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_TAIL_BYTES = 2**20
_TRIES = 200
_POLL_SECONDS = 0.01


class CommandFailed(Exception):
    """The command gave no result."""


class Terminal(NamedTuple):
    """A pseudo-terminal. Most languages hold their output back unless it goes to one."""

    reader: int
    writer: int

    @classmethod
    def open(cls) -> Terminal:
        terminal = cls(*os.openpty())
        tty.setraw(terminal.writer)
        return terminal


@functools.cache
def popen() -> type[subprocess.Popen[bytes]]:
    """The server calls this first, before a problem's `signal.py` can stand in for the standard one."""
    import subprocess  # only where there is a command, as it imports `threading`: see `server`

    return subprocess.Popen


def run(command: Sequence[str], program: str, instance: object, terminal: Terminal | None) -> object:
    """The command's result. With a `terminal`, its output is also passed on line by line."""
    with tempfile.TemporaryFile() as printed:
        process = _start("command", command, program, instance, terminal.writer if terminal else printed)
        if terminal:
            _pass_on(process, terminal.reader, printed)
        code, text = process.wait(), _tail(printed)
    said = f"It printed:\n{text[-1000:]}" if text else "It printed nothing on stdout."
    if code:
        raise CommandFailed(f"The command ended with code {code}. {said}")
    # The result comes last, and starts a line. Whatever comes before it is a log.
    starts = [found.start() for found in re.finditer(r"^[ \t]*\{", text, re.MULTILINE)]
    for start in [*starts[: -_TRIES - 1 : -1], 0, text.rfind("\n") + 1]:
        with contextlib.suppress(ValueError):
            return json.loads(text[start:])
    raise CommandFailed(f'The command\'s output must end in JSON, such as {{"score": 1.5}}. {said}')


def gate(command: Sequence[str], program: str) -> None:
    """Raises `CommandFailed`, with all that it printed, unless it exits with 0."""
    with tempfile.TemporaryFile() as printed:
        if code := _start("gate", command, program, None, printed, errors=printed).wait():
            raise CommandFailed(f"The gate ended with code {code}.\n{_tail(printed)}".rstrip())


def _start(
    setting: str,
    command: Sequence[str],
    program: str,
    instance: object,
    output: int | IO[bytes],
    errors: IO[bytes] | None = None,
) -> subprocess.Popen[bytes]:
    """No shell is involved: each placeholder is filled in inside its own argument."""
    values = {
        "program": program,
        "python": sys.executable,
        "instance": instance if isinstance(instance, str) else json.dumps(instance),
    }
    words = [re.sub(r"\{(program|python|instance)\}", lambda found: values[found[1]], w) for w in command]
    try:
        return popen()(words, stdout=output, stderr=errors)
    except OSError as error:
        raise CommandFailed(
            f"{command[0]} cannot be run: {error.strerror}. Check evaluation.{setting}. A script needs "
            "./ before its name, permission to execute and Unix line ends, or its interpreter before it."
        ) from None


def _pass_on(process: subprocess.Popen[bytes], reader: int, copy: IO[bytes]) -> None:
    while True:
        ended = process.poll() is not None
        if select.select([reader], [], [], 0 if ended else _POLL_SECONDS)[0]:
            os.write(1, chunk := os.read(reader, 2**16))
            copy.write(chunk)
        elif ended:
            return


def _tail(printed: IO[bytes]) -> str:
    printed.seek(max(0, printed.seek(0, os.SEEK_END) - _TAIL_BYTES))
    return COLOURS.sub("", printed.read(_TAIL_BYTES).decode("utf-8-sig", errors="replace")).rstrip()
