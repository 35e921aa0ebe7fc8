"""Serving the deployments, as `evoalloc ui` does, and setting up the processes of their flow runs."""

import asyncio
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from types import TracebackType

from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import FlowFilter, FlowRunFilter
from prefect.client.schemas.responses import DeploymentResponse
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.states import Crashed

from evoalloc_core.base.errors import EvoAllocError
from evoalloc_core.base.text import plain
from flows.server.internals import update_only
from flows.server.launcher import leased
from storage.store import Store

FLOWS = ("evolve", "resume", "steer")
POLL_SECONDS = 2
GRACE = 10
_SERVED_BY = "EVOALLOC_SERVED_BY"


def serve(module: str, on_ready: Callable[[list[str]], None]) -> None:
    """Until Ctrl-C or SIGTERM. Flow runs import their flow from `module`; `on_ready` is told the names."""
    os.environ[_SERVED_BY] = str(os.getpid())
    runner = Runner(name="evoalloc", query_seconds=POLL_SECONDS, pause_on_shutdown=False, limit=None)

    async def work() -> None:
        served = []
        for flow in FLOWS:
            known = await _known(flow)
            if not (known and known.work_pool_name):  # else its workers run it
                deployment = _deployment(flow, module, known)
                await runner.aadd_deployment(deployment)
                served.append(deployment.full_name)
        signal.signal(signal.SIGINT, runner.handle_sigterm)
        on_ready(served)
        await runner.start()

    asyncio.run(work())


def end_with_server() -> None:
    """In a flow run that `serve` started: stop if that process is killed, while Prefect can still be told."""
    if os.environ.get(_SERVED_BY, str(os.getpid())) == str(os.getpid()):
        return
    parent = int(os.environ.pop(_SERVED_BY))

    def watch() -> None:
        with leased():
            while os.getppid() == parent:
                time.sleep(0.2)
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(GRACE)
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def mark_dead_runs(store: Store) -> None:
    """A killed process cannot report its end, and Prefect offers Retry only for a flow run that has ended."""
    ours = FlowFilter.model_validate({"name": {"any_": [*FLOWS, "generation"]}})
    going = FlowRunFilter.model_validate({"state": {"type": {"any_": ["RUNNING", "CANCELLING"]}}})
    with get_client(sync_client=True) as client:
        flow_runs = client.read_flow_runs(flow_filter=ours, flow_run_filter=going)
        dead = {run_id for run_id in store.run_ids() if not store.is_running(run_id)}
        for flow_run in flow_runs:
            if flow_run.name.partition(" ")[0] in dead:
                client.set_flow_run_state(flow_run.id, Crashed(message="Its process is gone."), force=True)


async def _known(flow: str) -> DeploymentResponse | None:
    async with get_client() as client:
        try:
            return await client.read_deployment_by_name(f"{flow}/{flow}")
        except ObjectNotFound:
            return None


def _deployment(flow: str, module: str, known: DeploymentResponse | None) -> RunnerDeployment:
    deployment = RunnerDeployment.from_entrypoint(
        f"{module}.{flow}", flow, paused=bool(known and known.paused), enforce_parameter_schema=False
    )
    # Schedules, default values, tags and limits are the user's.
    update_only(deployment, {"entrypoint", "paused", "enforce_parameter_schema"})
    return deployment


def drop_our_tracebacks() -> None:
    """In a flow run's own process. Prefect logs a traceback for every error, but ours explain themselves."""
    for name in ("prefect.engine", "prefect.flow_runs", "prefect.task_runs"):
        logging.getLogger(name).addFilter(_is_not_ours)
    sys.excepthook = _excepthook


def _is_not_ours(record: logging.LogRecord) -> bool:
    """Our errors' messages are in the state of each run that they end, and Prefect logs those."""
    return not (record.exc_info and isinstance(record.exc_info[1], EvoAllocError))


def _excepthook(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    if isinstance(error, EvoAllocError):
        print(f"Error: {plain(str(error))}", file=sys.stderr)
    elif not isinstance(error, KeyboardInterrupt):
        sys.__excepthook__(kind, error, traceback)
