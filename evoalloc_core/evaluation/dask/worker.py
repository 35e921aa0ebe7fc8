"""The worker's side: a run's copy of its problem, and the `LocalRunner` that evaluates it."""

import asyncio
import io
import json
import pickle
import queue
import tarfile
import tempfile
import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from distributed import Worker
from distributed.utils import sync

from evoalloc_core.base.errors import Interrupted, TransientError
from evoalloc_core.evaluation.containment import Containment, gaps
from evoalloc_core.evaluation.dask.messages import STARTED, StepRequest, StillOpen
from evoalloc_core.evaluation.dask.shortage import ShortageGuard
from evoalloc_core.evaluation.interpreter import find_interpreter
from evoalloc_core.evaluation.local import LocalRunner
from evoalloc_core.evaluation.runner import OpenEvaluation
from evoalloc_core.evaluation.sandbox.removal import remove
from evoalloc_core.problems.problem import Contract, Problem
from evoalloc_core.settings.evaluation import EvaluationSettings

IDLE_SECONDS = 2.0
"""How long a task keeps its thread for a further step, if no other task wants it."""
_LOOK_SECONDS = 0.1
_WATCH_SECONDS = 0.5


@dataclass(frozen=True)
class RunSetup:
    """All that a worker is told of a run. Models and their keys are no part of it."""

    problem: Problem
    evaluation: EvaluationSettings
    containment: Containment


class _HostedRun:
    """Lasts while the worker holds its lease: a Dask key, which the scheduler drops if the run dies."""

    def __init__(self, worker: Worker, lease: str, setup: RunSetup, archive: bytes, slots: int) -> None:
        self._worker, self._lease = worker, lease
        self.leaving, self.left = threading.Event(), threading.Event()
        self._open: dict[int, tuple[threading.Lock, OpenEvaluation]] = {}
        self._still_open, self._lock = StillOpen(), threading.Lock()
        self._inboxes: dict[str, queue.SimpleQueue[StepRequest]] = {}
        self._guard = ShortageGuard(setup.containment.settings.scratch_mb * 2**20)
        with ExitStack() as undo:
            # If the worker is killed, the next one to start sweeps its directory away.
            ours = Path(tempfile.mkdtemp(prefix="evoalloc-", dir=worker.local_directory))
            undo.callback(remove, ours)
            unpack(archive, folder := ours / "problem")
            problem = replace(setup.problem, folder=folder)
            containment = replace(setup.containment, build_cache=ours / "build-cache")
            # A path that this machine lacks must bar the worker now, and not end the run later.
            find_interpreter(setup.evaluation.python, folder, containment.original)
            containment.policy(problem, setup.evaluation.memory_mb)
            self.runner = LocalRunner(problem, setup.evaluation, slots, containment)
            undo.callback(self.runner.close)
            self._resources = undo.pop_all()

    def serve(self, topic: str, first: StepRequest) -> None:
        """Take this step, and those that follow it closely. See the function `serve`."""
        key, worker = first.task, self._worker
        step: StepRequest | None = first

        def report(text: str) -> None:
            if not _wanted(worker, key):
                raise Interrupted
            # Not `worker.log_event`, which would leave the result in a buffer while the next call runs.
            sync(worker.loop, worker.scheduler.log_event, topic=topic, msg=[key, text])

        self._inboxes[key] = queue.SimpleQueue()
        try:
            report(STARTED)
            while step:
                self._keep(step.still_open)
                self._close_others()
                if step.suspected:
                    self._guard.check_worker(self.runner.open(self.runner.problem.seeds[0]), step.calls[0])
                if step.evaluation not in self._open:
                    self._open[step.evaluation] = threading.Lock(), self.runner.open(step.code)
                busy, evaluation = self._open[step.evaluation]
                with busy:
                    self._guard.step(
                        evaluation, step.calls, lambda _, result: report(json.dumps(vars(result)))
                    )
                step = self._next_step(key)
        finally:
            del self._inboxes[key]

    def watch(self, loop: asyncio.AbstractEventLoop) -> None:
        listening = asyncio.run_coroutine_threadsafe(self._listen(), loop)
        try:
            with self._resources:
                while _wanted(self._worker, self._lease) and not self.leaving.wait(_WATCH_SECONDS):
                    self._close_others()
        finally:
            del _hosted[self._lease]
            self.left.set()
            listening.cancel()

    async def _listen(self) -> None:
        """Take the run's messages from the Dask queue that is named like the lease, until one is empty."""
        while True:
            try:
                data = (await self._worker.scheduler.queue_get(name=self._lease))["value"]
            except OSError:  # a step that is lost with the connection comes again, in a new task
                await asyncio.sleep(_WATCH_SECONDS)
                continue
            if not data:
                return
            if isinstance(message := pickle.loads(data), StillOpen):
                self._keep(message)
            elif inbox := self._inboxes.get(message.task):
                inbox.put(message)

    def _next_step(self, key: str) -> StepRequest | None:
        worker = self._worker
        for _ in range(round(IDLE_SECONDS / _LOOK_SECONDS)):
            others_wait = worker.state.ready or worker.state.constrained
            if others_wait or worker.status.name != "running" or not _wanted(worker, key):
                break
            with suppress(queue.Empty):
                return self._inboxes[key].get(timeout=_LOOK_SECONDS)
        return None

    def _keep(self, still_open: StillOpen) -> None:
        with self._lock:
            self._still_open = max(self._still_open, still_open)

    def _close_others(self) -> None:
        for number, (busy, evaluation) in self._open.copy().items():
            if number not in self._still_open.evaluations and busy.acquire(blocking=False):
                evaluation.close()
                self._open.pop(number, None)
                busy.release()


_hosted: dict[str, _HostedRun] = {}


def pack(folder: Path) -> bytes:
    """A problem's snapshot, as `enter` takes it."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz", compresslevel=1, format=tarfile.GNU_FORMAT) as files:
        files.add(folder, ".")
    return archive.getvalue()


def unpack(archive: bytes, folder: Path) -> None:
    """`pack` made it, of plain files and folders. Before Python 3.11.4 there is no filter to name."""
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extraction_filter = lambda member, _: member
        files.extractall(folder)


async def enter(lease: str, setup: RunSetup, archive: bytes, slots: int, dask_worker: Worker) -> list[str]:
    """Unpack a run's problem, and say what this machine cannot enforce. `slots` are the whole machine's."""
    missing = gaps(setup.containment.settings)
    try:
        hosted = await asyncio.to_thread(_HostedRun, dask_worker, lease, setup, archive, slots)
    except OSError as error:
        raise TransientError(
            f"The problem could not be copied there: {error.strerror or error}. "
            f"Check {Path(dask_worker.local_directory).parent}, or start it with another --local-directory."
        ) from error
    _hosted[lease] = hosted
    threading.Thread(target=hosted.watch, args=[asyncio.get_running_loop()], daemon=True).start()
    return missing


async def leave(leases: list[str]) -> None:
    """End the evaluations of these leases, and remove their files."""
    for hosted in filter(None, map(_hosted.get, leases)):
        hosted.leaving.set()
        await asyncio.to_thread(hosted.left.wait)


def describe(lease: str) -> Contract | None:
    """What the evaluator offers, unless the lease has ended."""
    with suppress(Interrupted):
        if hosted := _hosted.get(lease):
            return hosted.runner.describe()
    return None


def serve(lease: str, topic: str, first_step: bytes) -> bool:
    """Take steps on this task's thread, and publish each result. False if the lease or the task was released.

    A task costs the scheduler far more than a message, so further steps, of any evaluation, come as messages.
    Between steps it ends if none comes or another task waits, and drops whatever is sent to it after that.
    """
    with suppress(Interrupted):
        if hosted := _hosted.get(lease):
            hosted.serve(topic, pickle.loads(first_step))
            return True
    return False


def _wanted(worker: Worker, key: str) -> bool:
    task = worker.state.tasks.get(key)
    closing = worker.status.name in ("closing", "closed", "failed")
    return not closing and task is not None and task.state in ("executing", "memory")
