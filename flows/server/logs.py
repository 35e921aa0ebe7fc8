"""Prefect logs a traceback for every exception. Our own errors say all that a user needs."""

import logging
import sys
from types import TracebackType

from evoalloc_core.base.errors import EvoAllocError
from evoalloc_core.base.text import plain


def drop_our_tracebacks() -> None:
    """For a process that is a flow run and nothing else."""
    for name in ("prefect.engine", "prefect.flow_runs", "prefect.task_runs"):
        logging.getLogger(name).addFilter(_is_not_ours)
    sys.excepthook = _excepthook


def _is_not_ours(record: logging.LogRecord) -> bool:
    """Our errors' messages are in the state of each run that they end, and Prefect logs those."""
    return not (record.exc_info and isinstance(record.exc_info[1], EvoAllocError))


def _excepthook(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    if isinstance(error, EvoAllocError):
        print(f"Error: {plain(str(error))}", file=sys.stderr)
    elif not isinstance(error, KeyboardInterrupt):
        sys.__excepthook__(kind, error, traceback)
