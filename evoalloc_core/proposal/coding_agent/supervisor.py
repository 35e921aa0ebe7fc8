"""The process between a run and one call of its coding agent. It imports only the standard library.

It outlives a run that is killed, to end whatever the agent started and remove its copy. It speaks in lines:

1. It prints the path of a new folder.
2. It reads a job, and runs that until the agent exits, the deadline passes, or its input has more or ends.
3. It prints what came of that.
4. When its input ends, it removes the folder.
"""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import IO

from evoalloc_core.evaluation.sandbox.processes import ProcessTree, kill
from evoalloc_core.evaluation.sandbox.removal import remove

TAIL_BYTES = 2**20
GRACE_SECONDS = 2.0
"""Between SIGTERM and SIGKILL, so that an agent can stop a container that it has started."""
_POLL_SECONDS = 0.02


class _Tails:
    """The last `TAIL_BYTES` from each of some pipes."""

    def __init__(self, *pipes: IO[bytes] | None) -> None:
        self._kept = {pipe.fileno(): b"" for pipe in pipes if pipe}
        self.open = list(self._kept)

    def read(self, seconds: float) -> bool:
        """Whether anything came within this time."""
        ready = select.select(self.open, [], [], seconds)[0]
        for pipe in ready:
            if chunk := os.read(pipe, TAIL_BYTES):
                self._kept[pipe] = (self._kept[pipe] + chunk)[-TAIL_BYTES:]
            else:
                self.open.remove(pipe)
        return bool(ready)

    def texts(self) -> list[str]:
        return [kept.decode(errors="replace") for kept in self._kept.values()]


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="evoalloc-agent-")).resolve()
    try:
        with contextlib.suppress(BrokenPipeError, KeyboardInterrupt):
            _say(str(folder))
            if (line := sys.stdin.buffer.readline()).endswith(b"\n"):
                _say(_run(**json.loads(line)))
                sys.stdin.buffer.read()
    finally:
        remove(folder)


def _say(value: object) -> None:
    print(json.dumps(value), flush=True)


def _run(arguments: list[str], folder: str, environment: dict[str, str], timeout: float) -> dict[str, object]:
    tree, began = ProcessTree(), time.monotonic()
    try:
        agent = subprocess.Popen(
            arguments,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    except OSError as error:
        return {"status": "unstarted", "errors": error.strerror}
    tails = _Tails(agent.stdout, agent.stderr)
    try:
        status = _follow(agent, tails, began + timeout)
        seconds = time.monotonic() - began
        kill(-agent.pid, by=signal.SIGTERM)
        last_moment = time.monotonic() + GRACE_SECONDS
        # A wrapper script dies at once. What it started has the pipes until it has cleaned up.
        while (agent.poll() is None or tails.open) and time.monotonic() < last_moment:
            tails.read(_POLL_SECONDS)
    finally:
        kill(-agent.pid)
        agent.wait()
        tree.kill()
    tails.read(0)
    output, errors = tails.texts()
    return {
        "status": status,
        "code": agent.returncode,
        "seconds": seconds,
        "output": output,
        "errors": errors,
    }


def _follow(agent: subprocess.Popen[bytes], tails: _Tails, deadline: float) -> str:
    while agent.poll() is None:
        if select.select([sys.stdin], [], [], 0)[0]:
            return "abandoned"
        if time.monotonic() > deadline:
            return "timeout"
        tails.read(_POLL_SECONDS)
    return "crashed" if agent.returncode else "ok"


if __name__ == "__main__":
    main()
