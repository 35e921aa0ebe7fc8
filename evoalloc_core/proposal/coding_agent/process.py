"""Running the coding agent's command once, under a supervisor that cleans up after it."""

import contextlib
import json
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, Literal

import evoalloc_core
from evoalloc_core.base.errors import TransientError
from evoalloc_core.proposal.coding_agent import supervisor

PROMPT_FILE = ".evoalloc-prompt.md"
"""Inside the copy, as an agent may need permission to read anywhere else."""
LONGEST_ARGUMENT = 100_000
"""Bytes. Linux allows 131,072."""
_POLL_SECONDS = 0.05
_SIGNPOSTS = ("OLDPWD", "EVOALLOC_STORE", "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
"""Variables that would lead the agent, or git, to the user's own folder or the store."""


@dataclass(frozen=True)
class Ending:
    """How a call ended, and the tail of what it printed."""

    status: Literal["ok", "crashed", "timeout", "abandoned", "unstarted"]
    code: int = 0
    """The exit code, or minus a signal."""
    seconds: float = 0.0
    output: str = ""
    errors: str = ""


def filled_in(command: Sequence[str], prompt: str, folder: Path, files: Sequence[str]) -> list[str]:
    """No shell is involved, and what is filled in is not searched for further placeholders."""
    if len(prompt.encode()) > LONGEST_ARGUMENT:
        prompt = f"Your task is in the file {PROMPT_FILE}. Read all of it, and do as it says."
    values = {"{prompt}": prompt, "{prompt_file}": str(folder / PROMPT_FILE)}
    arguments = []
    for word in command:
        if word == "{files}":
            arguments += [f"./{name}" if name.startswith("-") else name for name in files]
        else:
            arguments.append(re.sub(r"\{prompt(_file)?\}", lambda found: values[found[0]], word))
    return arguments


class Supervised:
    """One call's supervisor, and the empty `scratch` folder that it has made."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin and process.stdout
        self._to, self._from = process.stdin, process.stdout
        self.scratch = Path(self._receive())

    def run(
        self, arguments: list[str], folder: Path, timeout: float, must_stop: Callable[[], bool]
    ) -> Ending:
        """When this returns, nothing that the agent started is still running."""
        environment = {name: value for name, value in os.environ.items() if name not in _SIGNPOSTS}
        environment |= {"PWD": str(folder), "GIT_CEILING_DIRECTORIES": str(self.scratch)}
        job = {"arguments": arguments, "folder": str(folder), "environment": environment, "timeout": timeout}
        self._send(json.dumps(job))
        while not wait([self._from.fileno()], _POLL_SECONDS):
            if must_stop():
                self._send("stop")
                break
        return Ending(**self._receive())

    def _send(self, line: str) -> None:
        with contextlib.suppress(BrokenPipeError):  # the next answer is missing, which tells of it
            self._to.write(f"{line}\n".encode())
            self._to.flush()

    def _receive(self) -> Any:
        if not (line := self._from.readline()).endswith(b"\n"):
            raise TransientError(
                "The process that supervises the coding agent died. "
                "Check that there is free memory, and room in the temporary folder (TMPDIR moves it)."
            )
        return json.loads(line)


@contextlib.contextmanager
def supervised() -> Iterator[Supervised]:
    """Leaving it, or the death of this process, ends the agent and removes the scratch folder."""
    with subprocess.Popen(
        [sys.executable, "-E", "-S", "-m", supervisor.__name__],
        cwd=Path(evoalloc_core.__file__).parents[1],  # where the module is found, whatever is installed
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # out of reach of Ctrl-C
    ) as process:
        yield Supervised(process)
