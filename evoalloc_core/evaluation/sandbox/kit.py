"""What evaluators import as `evoalloc.kit`."""

from __future__ import annotations

import contextlib
import json
import os
import socket
from pathlib import Path
from typing import Any

from . import candidate, codec, launchers, processes, solving
from .matching import exact_match
from .reporting import report
from .solving import SolverError, solver

__all__ = ["CandidateError", "SolverError", "call", "exact_match", "report", "solver"]

REPLY_BYTES = 256 * 2**20


class CandidateError(Exception):
    """The candidate raised an exception, whose traceback is the message, or its process died."""

    __module__ = "evoalloc.kit"


def call(program_path: str | os.PathLike[str], function: str, /, *args: object, **kwargs: object) -> Any:
    """Run a function of the candidate in a fresh process, and return its result.

    Arguments and result are plain data: None, numbers, text, bytes, lists, tuples, sets, dicts and numpy
    arrays. Raises `CandidateError` if the candidate fails.
    """
    program = Path(program_path).absolute()
    channel, theirs = processes.socket_pair()
    with channel, theirs, contextlib.closing(launchers.launch(program, theirs)) as process:
        theirs.close()
        request = codec.encode(
            [str(program), function, args, kwargs, str(Path.cwd()), process.home, *process.paths]
        )
        line = _exchange(channel, request)
        if len(line) == REPLY_BYTES:
            raise CandidateError(f"{function}() returned more than {REPLY_BYTES // 2**20} MB.")
        if not line.endswith(b"\n"):
            raise CandidateError(f"The candidate's process {processes.cause_of_death(process.status())}.")
        try:
            failure, value, imported = codec.decode(line)
            process.remember([str(name) for name in imported])
        except (ValueError, TypeError):
            raise CandidateError("The candidate wrote over the channel that carries its result.") from None
    if failure is not None:
        raise CandidateError(failure)
    return value


def _exchange(channel: socket.socket, request: bytes) -> bytes:
    """The line that holds the result. Queries for the solver come before it, and are passed on."""
    try:
        channel.sendall(request)
        with channel.makefile("rb") as lines:
            while (line := lines.readline(REPLY_BYTES)).startswith(candidate.QUERY):
                try:
                    query = json.loads(line[len(candidate.QUERY) :])
                except (ValueError, RecursionError):
                    break
                channel.sendall(codec.encode(solving.relay(query)))
            return line
    except ConnectionError:
        return b""
