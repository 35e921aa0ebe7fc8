"""The `evoalloc` command."""

import gc
import io
import os
import sys

from evoalloc import own_modules
from evoalloc.operating_system import require_unix
from evoalloc_core.base.errors import BadInput, EvoAllocError
from evoalloc_core.base.interrupts import unmasking_interrupts


def main() -> None:
    try:
        _allow_any_text()
        try:
            with unmasking_interrupts():
                _command()
        finally:
            gc.freeze()  # or Python searches Prefect and LiteLLM for garbage as it exits, for a second
            print(end="", flush=True)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # the reader closed the pipe, and Python would flush once more as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)


def _allow_any_text() -> None:
    """An ASCII locale cannot hold an accented path, and Python chooses its encoding only as it starts."""
    if sys.getfilesystemencoding() == "ascii":
        arguments = [sys.executable, "-X", "utf8", *sys.orig_argv[1:]]
        os.execve(sys.executable, arguments, {**os.environ, "PYTHONUTF8": "1"})
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _command() -> None:
    gc.set_threshold(20_000, 20, 20)  # modules last, and a run's history only grows: little is garbage
    own_modules.prefer()
    from evoalloc_core.base.text import plain

    try:
        require_unix()
        from evoalloc.cli import app

        app()
    except EvoAllocError as error:
        print(f"Error: {plain(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, BadInput) else 1)


if __name__ == "__main__":
    main()
