"""Keeping a flow run's artifacts current, from a thread that the search never waits for."""

import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import contextmanager
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import ArtifactCreate, ArtifactUpdate
from prefect.client.schemas.filters import ArtifactFilter
from prefect.client.schemas.sorting import ArtifactSort
from prefect.context import FlowRunContext
from prefect.logging import get_run_logger

from evoalloc_core.base.threads import spawn
from evoalloc_core.records.tables import Row
from flows.log import generation_log
from flows.pages import Page, Pages, saving_page
from storage.savings import read_savings
from storage.store import Store
from tasks.run.session import Session

PAUSE = 5
"""The seconds between two updates. A page that has not changed is not sent."""
LAST_WAIT = 20
SAVING_PAUSE = 60
"""The same for the saving, which takes a query over all of the run's tables. So it grows with the run."""


@contextmanager
def publishing(session: Session) -> Iterator[None]:
    """Inside a flow: its artifacts and its log follow the run, and are final on leaving."""
    with session.committing:  # the search may be under way, and no commit may be missed
        publisher = _Publisher(session)
        session.listeners += [publisher.note, generation_log(session)]
    following = spawn(publisher.follow, threading.Event())  # with the flow's context, and so its server
    try:
        yield
    finally:
        publisher.finish()
        wait([following], LAST_WAIT)


def publish_once(name: str, page: Callable[[], Page]) -> None:
    """Inside a flow: give it an artifact whose key begins with `name`."""
    _Artifacts(name).show(lambda: [page()])


class _Artifacts:
    """Each page is one artifact, changed in place: a version for each update would bury the others."""

    def __init__(self, name: str) -> None:
        context = FlowRunContext.get()
        assert context and context.flow_run and isinstance(context.client, SyncPrefectClient)
        self._flow_run_id, self._log = context.flow_run.id, get_run_logger()
        self._client, self._retried = context.client, context.flow_run.run_count > 1
        self._prefix = re.sub("[^a-z0-9]", "-", name.lower())
        self._shown: dict[str, tuple[UUID, Page]] = {}
        self._warned = False

    def show(self, pages: Callable[[], Iterable[Page]]) -> None:
        try:
            for page in pages():
                self._show(page)
        except Exception as error:  # noqa: BLE001 - whatever it is, the run is worth more than its display
            if not self._warned:
                self._log.warning("The artifacts may be out of date: %r", error)
            self._warned = True

    def _show(self, page: Page) -> None:
        key = f"{self._prefix}-{page.topic}"
        artifact_id, shown = self._shown.get(page.topic) or (self._earlier(key), None)
        if artifact_id is None:
            artifact = ArtifactCreate(
                key=key,
                type="markdown",
                description=page.description,
                data=page.content,
                flow_run_id=self._flow_run_id,
            )
            artifact_id = self._client.create_artifact(artifact).id
        elif page != shown:
            self._client.update_artifact(artifact_id, ArtifactUpdate(data=page.content))
        self._shown[page.topic] = artifact_id, page

    def _earlier(self, key: str) -> UUID | None:
        """The artifact that this flow run made before it was retried. Any older copies go."""
        if not self._retried:
            return None
        own = ArtifactFilter.model_validate(
            {"key": {"any_": [key]}, "flow_run_id": {"any_": [self._flow_run_id]}}
        )
        found = self._client.read_artifacts(artifact_filter=own, sort=ArtifactSort.CREATED_DESC)
        for stale in found[1:]:
            self._client.delete_artifact(stale.id)
        return found[0].id if found else None


class _Publisher:
    def __init__(self, session: Session) -> None:
        self._artifacts = _Artifacts(session.run_id)
        self._pages, self._mutex = Pages(session), threading.Lock()
        self._ended = threading.Event()
        self._meter = session.search.meter
        self._store, self._run_id = Store(session.writer.store_root), session.run_id
        self._saving_due, self._saving_stale = time.monotonic() + PAUSE, True

    def note(self, rows: Sequence[Row]) -> None:
        with self._mutex:
            self._pages.note(rows)
        self._saving_stale = True

    def finish(self) -> None:
        self._ended.set()

    def follow(self) -> None:
        """By the clock, and not by commits: one generation may take an hour."""
        while not self._ended.is_set():
            self._artifacts.show(self._due)
            self._ended.wait(PAUSE)
        self._artifacts.show(self._due)

    def _due(self) -> Iterator[Page]:
        with self._mutex:
            pages = self._pages.render(going=not self._ended.is_set())
        yield from pages
        if self._ended.is_set() or (self._saving_stale and time.monotonic() >= self._saving_due):
            pause = max(SAVING_PAUSE, self._meter.seconds / 10)
            self._saving_due, self._saving_stale = time.monotonic() + pause, False
            yield saving_page(read_savings(self._store, self._run_id))
