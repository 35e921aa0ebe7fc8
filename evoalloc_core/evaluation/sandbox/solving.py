"""Asking the solver model. Queries and replies use the socket that also carries results."""

from __future__ import annotations

import _thread
import os
from collections.abc import Callable
from typing import Any


class SolverError(Exception):
    """The query was refused: it is malformed, too long, or one too many."""

    __module__ = "evoalloc.kit"


class SolverChannel:
    """This process's connection to the host. Queries take turns, so that their numbers are repeatable."""

    current: SolverChannel | None = None

    def __init__(self, exchange: Callable[[object], Any]) -> None:
        self.exchange = exchange
        self.turn = _thread.allocate_lock()
        self.pid = os.getpid()


def relay(query: object) -> Any:
    """The host's `[refusal, text]`. It is the host that judges a query, since this side may be forged."""
    channel = SolverChannel.current
    if channel is None or channel.pid != os.getpid():
        return ["solver() works only in a run: in the evaluator's own process, or inside call().", ""]
    with channel.turn:
        return channel.exchange(query)


def solver(
    prompt: str, *, system: str = "", temperature: float | None = None, max_tokens: int | None = None
) -> str:
    """The solver model's reply, which may be cut short or empty. Raises `SolverError` for a refused query."""
    query = {"prompt": prompt, "system": system, "temperature": temperature, "max_tokens": max_tokens}
    refusal, text = relay(query)
    if refusal:
        raise SolverError(refusal)
    return str(text)
