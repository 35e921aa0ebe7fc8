"""Joining a run's pause to Prefect's, whichever of the two the user asks for.

Prefect's Pause button only sets the flow run's state. Its engine heeds that between tasks at the earliest,
and its server fails the flow run after a timeout, by default of five minutes.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar
from uuid import UUID

import httpx
from prefect import Flow, State, states
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.context import FlowRunContext
from prefect.exceptions import ObjectNotFound, Pause

from evoalloc_core.base.errors import Paused
from evoalloc_core.base.threads import spawn
from flows.server.internals import as_subflow
from storage.store import Store
from tasks.run.session import Session

T = TypeVar("T")

POLL_SECONDS, SLOW_POLL_SECONDS = 1, 3
"""The second is for a flow run of no deployment, which has no Pause button, but can be paused by the API."""
_STOPPING = "Nothing more is started. The run stops once what is in flight is stored."
_UNREACHABLE = httpx.HTTPError, ObjectNotFound
"""The server is down, or the flow run is deleted. The run is worth more than its display."""


class FlowPaused(Paused, Pause):
    """`Paused` as it leaves a flow. Prefect would take it for a crash, and overwrite the state."""


def unless_paused(result: T) -> T:
    """A task's result. A task that met a pause has its state instead, and the flow ends there."""
    if isinstance(result, State):
        raise FlowPaused
    return result


@contextmanager
def pausable(session: Session, generation: "Flow[[str, int], None]") -> Iterator[Callable[[str, int], None]]:
    """Inside a run's flow: pausing its flow run or a generation's pauses the run, and the reverse.

    Gives what to call in place of the flow `generation`.
    """
    link, over = _FlowRunLink(session), threading.Event()
    play = as_subflow(generation, link.running)

    def play_until_paused(run_id: str, number: int) -> None:
        try:
            play(run_id, number)
        except Pause:
            link.request_pause()
            raise Paused from None

    watching = spawn(lambda: link.watch(over), threading.Event())
    try:
        yield play_until_paused
    except Paused:
        over.set()
        watching.exception()  # waits, or its last word could follow ours
        shown = None
        with suppress(*_UNREACHABLE):
            shown = link.show_paused()
        raise FlowPaused(state=shown) from None
    finally:
        over.set()


@contextmanager
def ending_with_its_runs(message: str) -> Iterator[None]:
    """Inside a flow of several runs: it is paused when one of them is."""
    try:
        yield
    except Paused:
        client, own = _flow_run()
        raise FlowPaused(
            state=_force(client, own, states.Cancelled(name="Paused", message=message))
        ) from None


def is_unattended() -> bool:
    """Whether a schedule started this flow run, and nobody has pressed Resume or Retry on it since."""
    client, own = _flow_run()
    ended = (state.is_paused() or state.is_final() for state in client.read_flow_run_states(own))
    return client.read_flow_run(own).auto_scheduled and not any(ended)


class _FlowRunLink:
    def __init__(self, session: Session) -> None:
        self._session, (self._client, self._id) = session, _flow_run()
        self._deployed = bool(self._client.read_flow_run(self._id).deployment_id)
        self._pressed = False
        """Whether this flow run has been seen paused. Any later state is then the user's doing."""
        self.running: set[UUID] = set()
        """The flow runs of the generations that are under way."""
        self._lock = threading.Lock()

    def watch(self, over: threading.Event) -> None:
        while not self._pressed and not over.wait(POLL_SECONDS if self._deployed else SLOW_POLL_SECONDS):
            with suppress(*_UNREACHABLE):
                paused = self._flow_runs(["PAUSED"], id={"any_": [self._id, *self.running]})
                self._pressed = self._id in paused
                if paused:
                    self.request_pause()
                if self._pressed and self._deployed:  # the same without the timeout
                    _force(self._client, self._id, states.Paused(reschedule=True, message=_STOPPING))

    def request_pause(self) -> None:
        with self._lock:
            if not self._session.inbox.has_pause():
                self._session.inbox.post("pause")

    def show_paused(self) -> State[Any] | None:
        """Only a deployment's flow run can be started again. Any other ends, and so has no Resume button."""
        for generation in self._flow_runs(["RUNNING", "PAUSED"], parent_flow_run_id={"any_": [self._id]}):
            message = "The run was paused. Resuming it continues this generation, as a new subflow."
            _force(self._client, generation, states.Cancelled(name="Paused", message=message))
        if not self._deployed:
            resume = f"evoalloc resume {self._session.run_id}{Store(self._session.writer.store_root).flag}"
            message = f"To continue it, run the deployment named resume, or: {resume}"
            return _force(self._client, self._id, states.Cancelled(name="Paused", message=message))
        state = self._client.read_flow_run(self._id).state
        if state and (state.is_paused() or (state.is_running() and not self._pressed)):
            message = "All that was in flight is stored. Resume continues the run."
            return _force(self._client, self._id, states.Paused(reschedule=True, message=message))
        return state

    def _flow_runs(self, kinds: list[str], **conditions: object) -> list[UUID]:
        wanted = FlowRunFilter.model_validate({"state": {"type": {"any_": kinds}}, **conditions})
        return [each.id for each in self._client.read_flow_runs(flow_run_filter=wanted)]


def _flow_run() -> tuple[SyncPrefectClient, UUID]:
    context = FlowRunContext.get()
    assert context and context.flow_run and isinstance(context.client, SyncPrefectClient)
    return context.client, context.flow_run.id


def _force(client: SyncPrefectClient, flow_run_id: UUID, state: State[Any]) -> State[Any] | None:
    return client.set_flow_run_state(flow_run_id, state, force=True).state
