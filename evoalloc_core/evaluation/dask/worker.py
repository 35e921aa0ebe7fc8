"""The worker's side: a run's copy of its problem, and the `LocalRunner` that evaluates it."""

import asyncio
import io
import json
import pickle
import tarfile
import tempfile
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from distributed import Worker, get_worker
from distributed.utils import sync

from evoalloc_core.base.errors import Interrupted
from evoalloc_core.evaluation.containment import Containment, gaps
from evoalloc_core.evaluation.interpreter import find_interpreter
from evoalloc_core.evaluation.local import LocalRunner
from evoalloc_core.evaluation.runner import Call, Deliver, OpenEvaluation, UnitResult
from evoalloc_core.evaluation.sandbox.removal import remove
from evoalloc_core.problems.problem import Contract, Problem
from evoalloc_core.settings.evaluation import EvaluationSettings

STARTED = ""
"""What a task reports before its first result."""
_WATCH_SECONDS = 0.2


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
        self._open: dict[str, tuple[threading.Lock, OpenEvaluation]] = {}
        """By the Dask key of its first step. It stays open while the run holds that key."""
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

    def step(self, first_key: str, code: str, calls: Sequence[Call], deliver: Deliver) -> None:
        self._close_released()
        busy, evaluation = self._open.setdefault(first_key, (threading.Lock(), self.runner.open(code)))
        with busy:
            evaluation.step(calls, deliver)

    def _close_released(self) -> None:
        for key, (busy, evaluation) in self._open.copy().items():
            if not _wanted(self._worker, key) and busy.acquire(blocking=False):
                self._open.pop(key, None)
                evaluation.close()
                busy.release()

    def watch(self) -> None:
        try:
            with self._resources:
                while _wanted(self._worker, self._lease) and not self.leaving.wait(_WATCH_SECONDS):
                    self._close_released()
        finally:
            del _hosted[self._lease]
            self.left.set()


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
    _hosted[lease] = hosted = await asyncio.to_thread(_HostedRun, dask_worker, lease, setup, archive, slots)
    threading.Thread(target=hosted.watch, daemon=True).start()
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


def step(lease: str, topic: str, key: str, first_key: str, work: bytes) -> None:
    """Take a step of an evaluation, and publish each result. It ends early if its `key` is released."""
    worker = get_worker()

    def report(text: str) -> None:
        if not _wanted(worker, key):
            raise Interrupted
        # Not `worker.log_event`, which would leave the result in a buffer while the next call runs.
        sync(worker.loop, worker.scheduler.log_event, topic=topic, msg=[key, text])

    def deliver(call: Call, result: UnitResult) -> None:
        report(json.dumps(vars(result)))

    with suppress(Interrupted):
        if hosted := _hosted.get(lease):
            code, calls = pickle.loads(work)
            report(STARTED)
            hosted.step(first_key, code, calls, deliver)


def _wanted(worker: Worker, key: str) -> bool:
    task = worker.state.tasks.get(key)
    closing = worker.status.name in ("closing", "closed", "failed")
    return not closing and task is not None and task.state in ("executing", "memory")
