"""The main function of an evaluator's process: enter the sandbox, then answer the server's requests."""

from __future__ import annotations

import os
import socket
import sys
import time
from typing import Any

from . import imports, processes, reporting
from .command import CommandFailed, Terminal
from .confinement import Sandbox
from .forms import Evaluator, Unusable
from .launchers import ZygoteLink
from .solving import SolverChannel
from .tracebacks import explain
from .wire import Wire
from .workspace import Workspace

READY = b"\n"
CUT_OFF = 117
"""The exit code of a process that can no longer reach the server."""


def main(
    channel: socket.socket,
    zygote: socket.socket,
    output: int,
    workspace: Workspace,
    sandbox: Sandbox,
    prints_steps: bool,
) -> None:
    """Answer the server's requests, each of which names a method of `Evaluator`."""
    try:
        terminal = Terminal.open() if prints_steps else None
        workspace.layout.link(workspace.root)
        sandbox.enter()
        processes.keep_only(output, channel.fileno(), zygote.fileno(), *(terminal or ()))
        if prints_steps:
            reporting.wait_at_each_line()
        os.chdir(workspace.evaluator.parent)
        imports.reseed()
        imports.hide_ours()
        roots = imports.roots(workspace)
        imports.prefer(workspace.evaluator.parent, roots)
        shared = [workspace.root / name for name in sandbox.policy.share]
        link = ZygoteLink.current = ZygoteLink(
            zygote, sandbox, shared, imports.for_candidate(workspace, roots)
        )
    except (OSError, ValueError) as error:
        channel.sendall(repr(error).encode())
        return
    sys.argv = [str(workspace.evaluator)]
    evaluator = Evaluator(workspace, terminal)
    server, pid, known = Wire(channel), os.getpid(), next(reversed(sys.modules))

    def exchange(query: object) -> object:
        server.send({"query": [query], "seconds": 0})
        return server.receive()

    solver = SolverChannel.current = SolverChannel(exchange)
    solver.turn.acquire()  # between requests, a thread that was left running must keep off the channel
    channel.sendall(READY)
    while True:
        request = server.receive()
        solver.turn.release()
        answer = _answer(evaluator, *request)
        if os.getpid() != pid:  # the program forked, and both halves returned
            return
        solver.turn.acquire()
        if imported := imports.newer_than(known):
            answer["imported"], known = sorted(imported), imported[0]
        answer["isolated"] = link.used
        server.send(answer)


def _answer(evaluator: Evaluator, method: str, *arguments: object) -> dict[str, Any]:
    started = time.perf_counter()
    answer: dict[str, Any]
    try:
        answer = {"value": getattr(evaluator, method)(*arguments)}
    except (Unusable, CommandFailed) as error:
        answer = {"error": str(error)}
    except BaseException as error:  # noqa: BLE001 - whatever the program raises is its result
        answer = {"error": explain(error)}
    answer["seconds"] = time.perf_counter() - started
    return answer
