"""The main function of a process that runs one function of a candidate."""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import socket
import sys
from pathlib import Path
from types import ModuleType

from . import codec, imports
from .solving import SolverChannel
from .tracebacks import explain

QUERY = b"solver "
"""Starts a line that is a query for the solver, and not yet the result."""


def main(channel: socket.socket) -> None:
    """Answer one request with `[failure, value, modules imported]`."""
    pid, known = os.getpid(), len(sys.modules)
    try:
        with channel.makefile("rb") as lines:

            def exchange(query: object) -> object:
                channel.sendall(QUERY + json.dumps(query).encode() + b"\n")
                return codec.decode(lines.readline())

            SolverChannel.current = SolverChannel(exchange)
            value = _run(*codec.decode(lines.readline()))
        reply = codec.encode([None, value, _imported_since(known)])
    except BaseException as error:  # noqa: BLE001 - whatever the program raises is its result
        reply = codec.encode([explain(error), None, _imported_since(known)])
    if os.getpid() == pid:  # else the program forked, and both halves returned
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(OSError, ValueError, AttributeError):
                stream.flush()
        channel.sendall(reply)


def _run(
    program: str,
    function: str,
    args: tuple[object, ...],
    kwargs: dict[str, object],
    cwd: str,
    home: str,
    first: list[str],
    last: list[str],
) -> object:
    os.chdir(cwd)
    if home:
        java = os.environ.get("JAVA_TOOL_OPTIONS", "").replace(os.environ["TMPDIR"], home)
        os.environ.update(HOME=home, TMPDIR=home, JAVA_TOOL_OPTIONS=java)
    path = Path(program)
    imports.reseed()
    imports.export(first)
    sys.argv = [program]
    if name := imports.module_name(path, first):
        # Its siblings come last, or a module such as `pkg.json` would hide the standard library's.
        sys.path[:] = [*first, *sys.path, *last, str(path.parent)]
        module = sys.modules["candidate"] = importlib.import_module(name)
    else:
        sys.path[:] = [str(path.parent), *first, *sys.path, *last]
        module = sys.modules["candidate"] = ModuleType("candidate")
        module.__file__ = program
        exec(compile(path.read_bytes(), program, "exec", dont_inherit=True), vars(module))
    if not callable(found := getattr(module, function, None)):
        raise AttributeError(f"{path.name} defines no function {function}()")
    return found(*args, **kwargs)


def _imported_since(known: int) -> list[str]:
    """Found by position: to touch every inherited name would copy the pages that they are on."""
    return list(sys.modules)[known:] if len(sys.modules) > known + 1 else []
