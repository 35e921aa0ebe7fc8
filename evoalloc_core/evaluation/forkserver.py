"""A handle on a fork server, which forks a process for each evaluation. Its code is in `sandbox/`."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from evoalloc_core.base.errors import BadInput, TransientError
from evoalloc_core.evaluation.containment import Containment
from evoalloc_core.evaluation.interpreter import WAY_OUT, environment, find_interpreter
from evoalloc_core.evaluation.runner import Solve, Solved
from evoalloc_core.evaluation.sandbox.removal import remove
from evoalloc_core.evaluation.sandbox.wire import Wire
from evoalloc_core.evaluation.surroundings import layout_of
from evoalloc_core.problems.problem import Problem
from evoalloc_core.settings.evaluation import EvaluationSettings

GRACE_SECONDS = 60.0
"""How long a server may take over its own work before it counts as lost."""
MAX_STEPS = 10_000
"""Any further steps of a call count as part of its end."""
_EXIT_SECONDS = 5.0
_NO_SOLVER = Solved("solver() needs the setting solver.enabled, and works only while an instance is scored.")
_MAIN = Path(__file__).parent / "sandbox" / "__main__.py"


class ServerLost(TransientError):
    """The fork server died or stopped answering."""


class ChildAnswer(BaseModel):
    """What came of one question to a child. It is validated, since a candidate can write to the channel."""

    seconds: float = Field(ge=0, allow_inf_nan=False)
    value: Any = None
    error: str | None = None
    timed_out: bool = False
    isolated: bool = False
    imported: list[str] = []
    query: tuple[Any] | None = None
    """Set if the child is not done, but waits for the solver's reply to this."""


@dataclass(frozen=True)
class Leftovers:
    """What is known once a child is gone and its files are swept away."""

    output: str
    free_bytes: int


class ForkServer:
    """Runs one child at a time: `open`, any number of `ask`, then `end`. Any thread may stop it."""

    def __init__(self, problem: Problem, settings: EvaluationSettings, containment: Containment) -> None:
        self._granted, self._memory_mb = containment.variables(), settings.memory_mb
        self._interpreter = find_interpreter(settings.python, problem.folder, containment.original)
        self._setup: dict[str, object] | None = {
            "folder": str(problem.folder.absolute()),
            "program": problem.program,
            "evaluator": problem.evaluator,
            "progress": settings.progress,
            "timing": settings.timing,
            "commands": bool(settings.command or settings.gate),
            "build_cache": containment.build_cache and str(containment.build_cache.absolute()),
            "layout": layout_of(problem, containment)._asdict(),
            "policy": containment.policy(problem, settings.memory_mb)._asdict(),
        }
        self._problem = problem
        self.child: int | None = None
        self._imported: list[str] = []
        self._stopping = threading.Lock()
        with contextlib.ExitStack() as undo:
            self.scratch = Path(tempfile.mkdtemp(prefix="evoalloc-", dir=_temporary_folder())).resolve()
            undo.callback(remove, self.scratch)
            self._log = undo.enter_context(tempfile.TemporaryFile())
            ours, theirs = socket.socketpair()
            self._wire = undo.enter_context(contextlib.closing(Wire(ours)))
            with theirs:
                self._process = self._spawn(theirs.fileno())
            self._resources = undo.pop_all()

    def pin(self, processors: Sequence[int]) -> None:
        """Keep the server on these. With `evaluation.timing`, all its processes follow at each question."""
        if processors and hasattr(os, "sched_setaffinity"):
            with contextlib.suppress(ProcessLookupError):  # the next request finds that it is lost
                os.sched_setaffinity(self._process.pid, processors)

    def open(self, code: str) -> None:
        """Fork a child in a clean copy of the problem, with `code` as its program."""
        if self._setup is not None:
            self._greet()
        files = {**self._problem.redacted, **self._problem.unpack(code)}
        self.child = self.request({"open": files}, None)["pid"]  # copying data takes as long as it takes

    def begin(self, method: str, *arguments: object, timeout: float, solve: Solve | None = None) -> "Running":
        """A call of a method of the child's `Evaluator`. It starts when it is first advanced."""
        return Running(self, (method, *arguments), timeout, solve)

    def ask(self, method: str, *arguments: object, timeout: float) -> ChildAnswer:
        return self.begin(method, *arguments, timeout=timeout).finish()

    def read(self, reply: dict[str, Any], seconds: float, timeout: float) -> ChildAnswer:
        if "timeout" in reply:
            error = f"No result within {timeout:g} s. The deadline is the setting evaluation.timeout."
            return ChildAnswer(seconds=seconds, error=error, timed_out=True)
        if "died" in reply:
            return ChildAnswer(seconds=seconds, error=f"The process {reply['died']}.")
        try:
            # Not pydantic's parser, which refuses lone surrogates.
            answer = ChildAnswer.model_validate(json.loads(reply["answer"]))
        except (ValueError, RecursionError):
            return ChildAnswer(
                seconds=seconds, error="The process wrote over the channel that carries its result."
            )
        self._imported += answer.imported
        return answer

    def halt(self) -> None:
        """Kill the child and its descendants, but leave its files until `end`."""
        self.request({"halt": True}, None)

    def end(self) -> Leftovers:
        """Kill the child and its descendants, and preload what it imported for the next."""
        imported, self._imported = self._imported, []
        remains = Leftovers(**self.request({"preload": imported}, None))
        self.child = None
        return remains

    def hang_up(self) -> None:
        """Make the server clean up and exit, without waiting for that."""
        with self._stopping, contextlib.suppress(OSError):
            self._wire.connection.shutdown(socket.SHUT_RDWR)

    def stop(self) -> None:
        """Hang up, and do for the server whatever it could not."""
        self.hang_up()
        with self._stopping:
            try:
                self._process.wait(_EXIT_SECONDS)
            except subprocess.TimeoutExpired:
                self._process.kill()
                self._process.wait()
            child, self.child = self.child, None
            with contextlib.suppress(OSError):
                if child and self._process.returncode != 0:
                    os.killpg(child, signal.SIGKILL)
            with contextlib.suppress(OSError):
                self._resources.close()

    def _spawn(self, descriptor: int) -> subprocess.Popen[bytes]:
        try:
            return subprocess.Popen(
                [self._interpreter, _MAIN, str(descriptor)],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[descriptor],
                cwd=self.scratch,
                env=environment(self._interpreter, self.scratch, self._memory_mb, self._granted),
                start_new_session=True,  # Ctrl-C must not look like a candidate's failure
            )
        except OSError as error:
            if error.filename is None:  # the fork failed, not the exec
                raise
            raise BadInput(f"{self._interpreter} cannot be run: {error.strerror}. {WAY_OUT}") from error

    def _greet(self) -> None:
        try:
            self._wire.connection.settimeout(GRACE_SECONDS)
            self._wire.receive()
            self._wire.send(self._setup)
        except (OSError, ValueError) as error:
            with self._stopping:
                log = b"" if self._log.closed else os.pread(self._log.fileno(), 2**16, 0)
            said = log.decode(errors="replace").strip()[-500:] or "it printed nothing"
            raise BadInput(f"{self._interpreter} did not start as Python ({said}). {WAY_OUT}") from error
        self._setup = None

    def request(self, request: object, timeout: float | None) -> Any:
        try:
            self._wire.connection.settimeout(timeout)
            with contextlib.suppress(ConnectionError):  # its last words may be waiting
                self._wire.send(request)
            reply = self._wire.receive()
        except (OSError, ValueError) as error:
            raise ServerLost("The process that runs the evaluator died. Check for lack of memory.") from error
        if "trouble" in reply:
            raise scratch_trouble(reply["trouble"])
        return reply


@dataclass
class Running:
    """A call in the child. Its deadline's clock runs only inside `advance`, and stops while `solve` works."""

    server: ForkServer
    message: object
    timeout: float
    solve: Solve | None
    spent: float = 0.0
    steps: list[tuple[float, float]] = field(default_factory=list)
    """The value and the seconds of each so far, up to `MAX_STEPS`."""
    _queries: int = 0

    def advance(self, *, pause: bool = False) -> ChildAnswer | None:
        """Go on to its next step, or else give its answer. With `pause`, it is held at that step."""
        before = self.spent
        while True:
            started, left = time.monotonic(), self.timeout - self.spent
            request, self.message = {"ask": self.message, "timeout": left, "pause": pause}, None
            reply = self.server.request(request, left + GRACE_SECONDS) if left > 0 else {"timeout": True}
            self.spent += time.monotonic() - started
            if "step" in reply:
                if len(self.steps) < MAX_STEPS:
                    self.steps.append((reply["step"], self.spent - before))
                return None
            answer = self.server.read(reply, self.spent, self.timeout)
            if answer.query is None:
                return answer
            if self.spent < self.timeout:
                self.message = self.solve(self._queries, *answer.query) if self.solve else _NO_SOLVER
                self._queries += 1

    def finish(self) -> ChildAnswer:
        while (answer := self.advance()) is None:
            pass
        return answer


def _temporary_folder() -> str:
    """The one that macOS gives each user has so long a path that no socket of `multiprocessing` fits in."""
    usual = tempfile.gettempdir()
    return "/tmp" if usual.startswith("/var/folders/") else usual


def scratch_trouble(cause: object) -> TransientError:
    """The error for a fault of this machine's, which says nothing about a candidate."""
    return TransientError(
        f"Evaluation cannot go on: {cause}. Check that the problem's files are readable, "
        "and that there is free memory and room in the temporary folder (TMPDIR moves it)."
    )
