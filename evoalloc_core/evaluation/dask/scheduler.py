"""The connection to the scheduler. Only standard Python is sent as a task, so it needs no EvoAlloc."""

import importlib
import importlib.metadata
import queue
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from operator import methodcaller
from typing import Any

from distributed import Client, Future

from evoalloc_core.base.errors import BadInput, EvoAllocError
from evoalloc_core.evaluation.dask import worker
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


class SchedulerClient:
    def __init__(self, settings: DaskSettings) -> None:
        self._settings = settings
        self._inboxes: dict[str, queue.SimpleQueue[str]] = {}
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

    def lease(self, address: str) -> Future[Any]:
        """The module `worker` on that worker, once it is known to be of our version."""
        ours = importlib.metadata.version("evoalloc")
        theirs = self.call(address, importlib.metadata.version, "evoalloc")
        if theirs != ours:
            raise BadInput(f"It has EvoAlloc {theirs}. Install {ours} there.")
        return self._submit(address, fresh_key("lease"), importlib.import_module, worker.__name__)

    def call(self, address: str, function: object, *arguments: object) -> Any:
        """Call a function on a worker's event loop, which needs none of its threads."""
        return self._client.run(function, *arguments, workers=[address])[address]

    @contextmanager
    def task(
        self, address: str, lease: Future[Any] | None, key: str, function: str, *arguments: object
    ) -> Iterator[tuple[Future[Any], queue.SimpleQueue[str]]]:
        """A function of `worker` under way, and what it reports. Leaving gives it up."""
        assert lease is not None
        call = methodcaller(function, lease.key, *arguments)
        self._inboxes[key] = inbox = queue.SimpleQueue[str]()
        future = self._submit(address, key, call, lease, resources=self._settings.resources or None)
        try:
            yield future, inbox
        finally:
            del self._inboxes[key]
            future.release()

    def dismiss(self, leases: Mapping[str, Future[Any]]) -> None:
        """Wait for these workers to clean up."""
        if leases and self.is_up:
            keys = [lease.key for lease in leases.values()]
            self._client.run(worker.leave, keys, workers=list(leases), on_error="ignore")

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
        if inbox := self._inboxes.get(key):
            inbox.put(text)


def fresh_key(kind: str) -> str:
    return f"evoalloc_{kind}-{secrets.token_hex(16)}"
