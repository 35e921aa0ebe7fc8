"""The fork server. It never runs a user's code, so it can always clean up after it."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import socket
import sys
from pathlib import Path
from typing import Any

from . import imports, processes
from .supervisor import Child
from .wire import Wire
from .workspace import Workspace, remove


def main(descriptor: int) -> None:
    """Serve the host until it hangs up, which the kernel does for it if it is killed."""
    scratch = Path.cwd()
    host = Wire(socket.socket(fileno=descriptor))
    try:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        processes.adopt_orphans()
        host.send({"ready": True})
        _serve(host, scratch)
    except ConnectionError:
        pass
    except Exception as error:  # noqa: BLE001 - the host must not take a fault of ours for the candidate's
        with contextlib.suppress(OSError):
            host.send({"trouble": f"{type(error).__name__}: {error}"})
    finally:
        processes.kill_descendants()
        remove(scratch)
    os._exit(0)


def _serve(host: Wire, scratch: Path) -> None:
    setup = host.receive()
    workspace = Workspace(Path(setup["folder"]), scratch, setup["program"], setup["evaluator"])
    while True:
        request = host.receive()
        workspace.prepare(request["open"])
        child = Child(workspace, setup["memory_mb"], host.connection)
        try:
            host.send({"pid": child.pid})
            request = _relay(host, child)
        finally:
            output = child.end()
        workspace.sweep()
        imports.preload(request["preload"])
        host.send({"output": output, "free_bytes": shutil.disk_usage(scratch).free})


def _relay(host: Wire, child: Child) -> Any:
    """Pass the host's questions to the child, and return the request that ends them."""
    while "ask" in (request := host.receive()):
        host.send(child.ask(request["ask"], request["timeout"]))
    return request
