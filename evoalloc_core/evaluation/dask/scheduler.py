"""The connection to the scheduler. Only standard Python is sent as a task, so it needs no EvoAlloc."""

import importlib
import importlib.metadata
import pickle
import queue
import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from operator import methodcaller
from typing import Any

from distributed import Client, Future, Queue

from evoalloc_core.base.errors import BadInput, EvoAllocError
from evoalloc_core.evaluation.dask import worker
from evoalloc_core.evaluation.dask.messages import StepRequest, StillOpen
from evoalloc_core.settings.evaluation import DaskSettings

CONNECT_SECONDS = 10.0
SILENCE_SECONDS = 60.0
"""How long a scheduler may leave a question unanswered before it counts as lost."""
WAY_OUT = "Then `evoalloc resume` goes on; it takes --dask with another address, or '' for this machine."


def patience(settings: DaskSettings) -> float:
    return min(settings.wait, CONNECT_SECONDS)


def unanswered(settings: DaskSettings, error: Exception | None = None) -> EvoAllocError:
    cause = f"({error!r})" if error else f"within {patience(settings):g} s"
    return EvoAllocError(f"No Dask scheduler answered at {settings.address} {cause}. Start it. {WAY_OUT}")


@dataclass(frozen=True)
class Lease:
    """A worker keeps our problem for as long as we hold this."""

    address: str
    future: Future[Any]
    """The module `worker`, on that worker."""
    messages: Queue

    def send(self, message: StepRequest | StillOpen) -> None:
        self.messages.put(pickle.dumps(message), callback_timeout=SILENCE_SECONDS)

    def release(self) -> None:
        with suppress(OSError):  # or the scheduler would go on waiting for the worker's next message
            if self.messages.client.status == "running":
                self.messages.put(b"", callback_timeout=SILENCE_SECONDS)
                self.messages.close()
        self.future.release()


@dataclass(frozen=True, eq=False)
class DaskTask:
    """A function of the module `worker`, under way."""

    future: Future[Any]
    reports: queue.SimpleQueue[str | None]
    """They end with None, once the future is done."""


class SchedulerClient:
    def __init__(self, settings: DaskSettings) -> None:
        self._settings = settings
        self._reports: dict[str, queue.SimpleQueue[str | None]] = {}
        self._version = importlib.metadata.version("evoalloc")
        self.topic = fresh_key("results")
        try:
            self._client: Any = Client(settings.address, timeout=patience(settings), set_as_default=False)
            self._client.subscribe_topic(self.topic, self._receive)
        except Exception as error:  # noqa: BLE001 - a port that is not a scheduler's may answer anything
            raise unanswered(settings, None if isinstance(error, OSError) else error) from None

    @property
    def is_up(self) -> bool:
        return bool(self._client.status == "running")

    def lost(self) -> EvoAllocError:
        return EvoAllocError(
            f"The Dask scheduler at {self._settings.address} was lost. Restart it. {WAY_OUT}"
        )

    def addresses(self) -> set[str]:
        return set(self._client.nthreads(callback_timeout=SILENCE_SECONDS))

    def slots(self) -> dict[str, int]:
        """How many evaluations each worker has the threads and the resources for."""
        about = self._client.sync(self._client.scheduler.identity, callback_timeout=SILENCE_SECONDS)
        return {address: self._slots(worker) for address, worker in about["workers"].items()}

    def lease(self, address: str) -> Lease:
        """Raises unless the worker has our version."""
        theirs = self.call(address, importlib.metadata.version, "evoalloc")
        if theirs != self._version:
            raise BadInput(f"It has EvoAlloc {theirs}. Install {self._version} there.")
        messages = Queue(key := fresh_key("lease"), self._client)
        return Lease(address, self._submit(address, key, importlib.import_module, worker.__name__), messages)

    def call(self, address: str, function: object, *arguments: object) -> Any:
        """Call a function on a worker's event loop, which needs none of its threads."""
        return self._client.run(function, *arguments, workers=[address])[address]

    def start(self, lease: Lease, key: str, function: str, *arguments: object) -> DaskTask:
        """Releasing its future gives it up."""
        call = methodcaller(function, lease.future.key, *arguments)
        self._reports[key] = reports = queue.SimpleQueue[str | None]()
        needs = self._settings.resources or None
        future = self._submit(lease.address, key, call, lease.future, resources=needs)
        future.add_done_callback(lambda _: self._reports.pop(key).put(None))
        return DaskTask(future, reports)

    def dismiss(self, leases: Sequence[Lease]) -> None:
        """Wait for these workers to clean up."""
        if leases and self.is_up:
            keys, addresses = [lease.future.key for lease in leases], [lease.address for lease in leases]
            self._client.run(worker.leave, keys, workers=addresses, on_error="ignore")
            for lease in leases:
                lease.release()

    def close(self) -> None:
        self._client.close()

    def _submit(self, address: str, key: str, *call: object, **options: object) -> Future[Any]:
        # Pinned: after a death Dask would run the whole task elsewhere, and we want only the rest of it.
        future: Future[Any] = self._client.submit(*call, key=key, workers=[address], **options)
        return future

    def _slots(self, worker: Mapping[str, Any]) -> int:
        needs = self._settings.resources.items()
        return min([worker["nthreads"], *(int(worker["resources"].get(name, 0) / n) for name, n in needs)])

    def _receive(self, event: tuple[float, tuple[str, str]]) -> None:
        _, (key, text) = event
        if reports := self._reports.get(key):
            reports.put(text)


def fresh_key(kind: str) -> str:
    return f"evoalloc_{kind}-{secrets.token_hex(16)}"
