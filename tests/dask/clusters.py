"""A Dask scheduler and its workers, as processes of our own on 127.0.0.1."""

import contextlib
import subprocess
import sys

from distributed import Client

from tests.support.waiting import until

EXECUTING = """
def instances():
    return [0, 1, 2]

def evaluate_instance(program_path, x):
    scope = {"x": x}
    exec(open(program_path).read(), scope)
    return scope["score"]
"""
SCHEDULER = """
import asyncio, sys
sys.modules["evoalloc_core"] = None  # a scheduler needs no EvoAlloc
from distributed import Scheduler

async def main():
    async with Scheduler(host="127.0.0.1", port=0, dashboard=False, dashboard_address="127.0.0.1:0") as s:
        print(s.address, flush=True)
        await s.finished()

asyncio.run(main())
"""
WORKER = """
import asyncio, sys
from distributed import Worker

async def main(address, folder, threads, gpus):
    async with Worker(
        address, host="127.0.0.1", dashboard=False, dashboard_address="127.0.0.1:0", memory_limit=0,
        local_directory=folder, nthreads=int(threads), resources={"GPU": int(gpus)},
    ) as worker:
        await worker.finished()

asyncio.run(main(*sys.argv[1:]))
"""


class Cluster(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.workers = folder, []
        self.scheduler = self.spawn(SCHEDULER)
        self.address = self.scheduler.stdout.readline().strip()

    def client(self):
        return Client(self.address, set_as_default=False)

    def add(self, count=1, threads=1, gpus=0, under=()):
        """`under` is a command that runs each worker's own."""
        arguments = self.address, self.folder, threads, gpus
        self.workers += [self.spawn(WORKER, *arguments, under=under) for _ in range(count)]

    def replace(self, worker):
        """Kill it and start its like, so that later tests find the same cluster."""
        worker.kill()
        worker.wait()
        self.add(1, *worker.args[-2:])

    def living(self):
        return [worker for worker in self.workers if worker.poll() is None]

    def wait(self):
        with self.client() as client:
            until(lambda: len(client.nthreads()) == len(self.living()))

    def spawn(self, script, *arguments, under=()):
        command = [*under, sys.executable, "-c", script, *map(str, arguments)]
        process = subprocess.Popen(
            command, cwd=self.folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        )
        self.enter_context(process)
        self.callback(process.kill)
        return process
