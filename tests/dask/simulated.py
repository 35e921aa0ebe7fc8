"""Real Dask workers, many to a process, on 127.0.0.1. They may also be given evaluations that only sleep."""

import asyncio
import importlib.metadata
import random
import time
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import cache

import dask
from distributed import Scheduler, Worker
from distributed.utils import LoopRunner

from evoalloc_core.evaluation.containment import Containment
from evoalloc_core.evaluation.dask import worker
from evoalloc_core.evaluation.runner import UnitResult
from tests.support.evaluations import InProcessRunner

LOOPBACK = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
UNMONITORED = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "10s",
    "distributed.admin.system-monitor.interval": "1h",
    "distributed.admin.system-monitor.gil.enabled": False,
}
"""What each worker measures of itself would be most of the process's work. Heartbeats stay as they are."""


@asynccontextmanager
async def workers(address, count, folder):
    async with AsyncExitStack() as stack:
        with dask.config.set(UNMONITORED):
            for _ in range(count):
                one = Worker(address, nthreads=1, memory_limit=0, local_directory=str(folder), **LOOPBACK)
                await stack.enter_async_context(one)
        yield


@contextmanager
def cluster_in_this_process(count, folder):
    """Gives the scheduler's address."""
    stack, thread = AsyncExitStack(), LoopRunner(asynchronous=False)

    async def start():
        with dask.config.set(UNMONITORED):
            scheduler = await stack.enter_async_context(Scheduler(port=0, **LOOPBACK))
        await stack.enter_async_context(workers(scheduler.address, count, folder))
        return scheduler.address

    thread.start()
    try:
        yield thread.run_sync(start)
    finally:
        thread.run_sync(stack.aclose)
        thread.stop()


class Sleeper(InProcessRunner):
    """Stands in for a worker's `LocalRunner`. An instance is the mean of the seconds that a call sleeps."""

    def __init__(self, *_):
        pass

    def step(self, code, calls, deliver):
        for call in calls:
            began, program = time.monotonic(), {}
            time.sleep(call.instance * random.Random(f"{code}{call.index}").uniform(0.5, 1.5))
            try:
                exec(code, program)
                score = -float(abs(program["f"](call.index) - (3 * call.index + 7)))
            except Exception:  # noqa: BLE001 - a mutant may do anything
                score = -1e6
            deliver(call, UnitResult("ok", score, time.monotonic() - began))


async def host_sleepers(address, count, folder):
    """Be that many workers until killed."""
    worker.LocalRunner, Containment.policy = Sleeper, lambda *_: None
    importlib.metadata.version = cache(importlib.metadata.version)  # or each worker would look it up
    async with workers(address, int(count), folder):
        await asyncio.Event().wait()
