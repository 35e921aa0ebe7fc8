"""The fork server. It never runs a user's code, so it can always clean up after it.

Nothing here imports `threading`, whose clean-up after a fork would copy 150 pages in every child.
"""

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

from . import command, imports, kernel, kit, mounts, reporting
from .confinement import Sandbox
from .layout import Layout
from .policy import Policy
from .processes import ProcessTree
from .removal import remove
from .supervisor import Supervisor
from .wire import Wire
from .workspace import Workspace
from .zygote import Zygote


def main(descriptor: int) -> None:
    """Serve the host until it hangs up, which the kernel does for it if it is killed."""
    scratch = Path.cwd()
    outside = os.open(scratch.parent, kernel.O_PATH)  # stays writable, whatever we mount
    tree = ProcessTree()
    host = Wire(socket.socket(fileno=descriptor))
    try:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        host.send({"ready": True})
        _serve(host, scratch, tree)
    except ConnectionError:
        pass
    except Exception as error:  # noqa: BLE001 - the host must not take a fault of ours for the candidate's
        with contextlib.suppress(OSError):
            host.send({"trouble": f"{type(error).__name__}: {error}"})
    finally:
        tree.spared = None
        tree.kill()
        os.fchdir(outside)
        mounts.release(scratch)
        remove(Path(scratch.name))
    os._exit(0)


def _serve(host: Wire, scratch: Path, tree: ProcessTree) -> None:
    setup = host.receive()
    sandbox = Sandbox(Policy(**setup["policy"]), scratch)
    imports.provide("evoalloc", kit=kit)  # before the zygote, since candidates import it too
    sys.path.append(str(Path(__file__).with_name("spawned")))
    if not setup["timing"]:  # steps are not used then, and reporting them would be timed
        os.environ[reporting.FOLDER] = str(sandbox.steps)
    zygote = Zygote(sandbox)
    tree.spared = zygote.pid
    layout = Layout(**setup["layout"])
    workspace = Workspace(
        Path(setup["folder"]), sandbox.scratch, setup["program"], setup["evaluator"], layout
    )
    if setup["commands"]:
        command.popen()
    imports.use_precompiled(sandbox.scratch)
    imported: set[str] = set()
    for served in itertools.count():
        request = host.receive()
        if setup["build_cache"]:
            workspace.adopt(setup["build_cache"])
        workspace.prepare(request["open"])
        if not served:
            imports.precompile(workspace.evaluator)
        supervisor = Supervisor(
            workspace, sandbox, zygote, tree, host.connection, setup["progress"], timed=setup["timing"]
        )
        try:
            host.send({"pid": supervisor.pid})
            request = _relay(host, supervisor)
        finally:
            output = supervisor.end()
        workspace.sweep()
        sandbox.sweep()
        # Every child imports the problem's own modules anew, and most children import the same.
        fresh = [name for name in request["preload"] if name not in imported]
        imported = set(request["preload"])
        imports.preload(fresh)
        for path in workspace.modules(fresh):
            imports.precompile(path)
        host.send({"output": output, "free_bytes": shutil.disk_usage(scratch).free})


def _relay(host: Wire, supervisor: Supervisor) -> Any:
    """Pass each `ask` to the evaluator's process, and return the request that ends the evaluation."""
    while True:
        supervisor.watch_until_asked()
        if "ask" in (request := host.receive()):
            host.send(supervisor.ask(request["ask"], request["timeout"], pause=request["pause"]))
        elif "halt" in request:
            supervisor.kill()
            host.send({})
        else:
            return request
