"""An evaluator that is a command, which prints its result as JSON."""

from __future__ import annotations

import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence

_TAIL_BYTES = 2**20
_TRIES = 200


class CommandFailed(Exception):
    """The command gave no result."""


def run(command: Sequence[str], program: str, instance: object) -> object:
    """No shell is involved: each placeholder is filled in inside its own argument."""
    values = {
        "program": program,
        "python": sys.executable,
        "instance": instance if isinstance(instance, str) else json.dumps(instance),
    }
    words = [re.sub(r"\{(program|python|instance)\}", lambda found: values[found[1]], w) for w in command]
    with tempfile.TemporaryFile() as printed:
        try:
            code = subprocess.run(words, stdout=printed, check=False).returncode
        except OSError as error:
            raise CommandFailed(
                f"{command[0]} cannot be run: {error.strerror}. Check evaluation.command. A script needs "
                "./ before its name, permission to execute and Unix line ends, or its interpreter before it."
            ) from None
        printed.seek(max(0, printed.seek(0, os.SEEK_END) - _TAIL_BYTES))
        text = printed.read(_TAIL_BYTES).decode("utf-8-sig", errors="replace").rstrip()
    said = f"It printed:\n{text[-1000:]}" if text else "It printed nothing on stdout."
    if code:
        raise CommandFailed(f"The command ended with code {code}. {said}")
    # The result comes last, and starts a line. Whatever comes before it is a log.
    starts = [found.start() for found in re.finditer(r"^[ \t]*\{", text, re.MULTILINE)]
    for start in [*starts[: -_TRIES - 1 : -1], 0, text.rfind("\n") + 1]:
        with contextlib.suppress(ValueError):
            return json.loads(text[start:])
    raise CommandFailed(f'The command\'s output must end in JSON, such as {{"score": 1.5}}. {said}')
