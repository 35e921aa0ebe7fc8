"""The fork server. It never runs a user's code, so it can always clean up after it."""

from __future__ import annotations

import contextlib
import itertools
import os
import shutil
import signal
import socket
import sys
from pathlib import Path
from typing import Any

from . import imports, kit, mounts
from .confinement import Sandbox
from .policy import Policy
from .processes import Family
from .supervisor import Child
from .wire import Wire
from .workspace import Workspace, remove
from .zygote import Zygote


def main(descriptor: int) -> None:
    """Serve the host until it hangs up, which the kernel does for it if it is killed."""
    scratch = Path.cwd()
    outside = os.open(scratch.parent, getattr(os, "O_PATH", os.O_RDONLY))  # stays writable, whatever we mount
    family = Family()
    host = Wire(socket.socket(fileno=descriptor))
    try:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        host.send({"ready": True})
        _serve(host, scratch, family)
    except ConnectionError:
        pass
    except Exception as error:  # noqa: BLE001 - the host must not take a fault of ours for the candidate's
        with contextlib.suppress(OSError):
            host.send({"trouble": f"{type(error).__name__}: {error}"})
    finally:
        family.spared = None
        family.kill()
        os.fchdir(outside)
        mounts.release(scratch)
        remove(Path(scratch.name))
    os._exit(0)


def _serve(host: Wire, scratch: Path, family: Family) -> None:
    setup = host.receive()
    sandbox = Sandbox(Policy(**setup["policy"]), scratch)
    imports.serve("evoalloc", kit=kit)  # before the zygote, since candidates import it too
    zygote = Zygote(sandbox)
    family.spared = zygote.pid
    workspace = Workspace(Path(setup["folder"]), scratch, setup["program"], setup["evaluator"])
    for served in itertools.count():
        request = host.receive()
        workspace.prepare(request["open"])
        if not served:
            imports.precompile(workspace.evaluator)
        child = Child(workspace, sandbox, zygote, family, host.connection)
        try:
            host.send({"pid": child.pid})
            request = _relay(host, child)
        finally:
            output = child.end()
        workspace.sweep()
        sandbox.sweep()
        imports.preload(request["preload"])
        host.send({"output": output, "free_bytes": shutil.disk_usage(scratch).free})


def _relay(host: Wire, child: Child) -> Any:
    """Pass the host's questions to the child, and return the request that ends them."""
    while True:
        child.watch_until_asked()
        if "ask" not in (request := host.receive()):
            return request
        host.send(child.ask(request["ask"], request["timeout"]))
