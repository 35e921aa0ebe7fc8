"""The life of a forked child: shed what it inherited, load the evaluator, and answer questions."""

from __future__ import annotations

import os
import socket
import sys
import time
import traceback
from pathlib import Path
from typing import Any

from . import imports, processes
from .forms import Evaluator, Unusable
from .wire import Wire
from .workspace import Workspace

READY = b"\n"
CUT_OFF = 117
"""The exit code of a child that can no longer reach the server."""

_FRAMES = 8
_OURS = (str(Path(__file__).parent), "<frozen importlib")


def main(channel: socket.socket, output: int, workspace: Workspace, memory_mb: int) -> None:
    """Answer the server's questions, each of which names a method of `Evaluator`."""
    try:
        _keep_only(channel.fileno(), output)
        os.chdir(workspace.evaluator.parent)
        imports.reseed()
        imports.prefer(workspace.evaluator.parent)
        processes.confine(memory_mb)
    except (OSError, ValueError) as error:
        channel.sendall(repr(error).encode())
        return
    sys.argv = [str(workspace.evaluator)]
    evaluator = Evaluator(workspace.evaluator, workspace.program)
    server, pid, known = Wire(channel), os.getpid(), set(sys.modules)
    channel.sendall(READY)
    while True:
        answer = _answer(evaluator, *server.receive())
        if os.getpid() != pid:  # the program forked, and both halves returned
            return
        if len(sys.modules) != len(known):
            before, known = known, set(sys.modules)
            answer["imported"] = sorted(known - before)
        server.send(answer)


def _keep_only(channel: int, output: int) -> None:
    os.dup2(output, 1)
    os.dup2(output, 2)
    # The server's socket objects live on in frames that never return, so none closes a number again.
    highest = max(map(int, os.listdir("/dev/fd")))  # noqa: PTH208 - these are numbers, not paths
    os.closerange(3, channel)
    os.closerange(channel + 1, highest + 1)


def _answer(evaluator: Evaluator, method: str, *arguments: object) -> dict[str, Any]:
    started = time.perf_counter()
    answer: dict[str, Any]
    try:
        answer = {"value": getattr(evaluator, method)(*arguments)}
    except Unusable as error:
        answer = {"error": str(error)}
    except BaseException as error:  # noqa: BLE001 - whatever the program raises is its result
        answer = {"error": _explain(error)}
    answer["seconds"] = time.perf_counter() - started
    return answer


def _explain(error: BaseException) -> str:
    """The innermost frames of the user's code, then the exception."""
    traceback.clear_frames(error.__traceback__)  # gives back the memory of a program that ran out
    frames = [
        frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(_OURS)
    ]
    lines = [
        f'  File "{frame.filename}", line {frame.lineno}, in {frame.name}\n    {(frame.line or "")[:200]}\n'
        for frame in frames[-_FRAMES:]
    ]
    text = "".join(lines + traceback.format_exception_only(type(error), error))[: 2**15].rstrip()
    if isinstance(error, MemoryError):
        text += "\nThe limit on memory is the setting evaluation.memory_mb."
    return f"Traceback (most recent call last):\n{text}" if lines else text
