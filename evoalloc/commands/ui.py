"""`evoalloc ui`."""

import os
import signal
from contextlib import ExitStack, suppress
from typing import Annotated

import typer

from evoalloc.commands.flags import StoreOption
from evoalloc_core.base.errors import BadInput
from storage.store import Store

DEFAULT_PORT = 4200
PortOption = Annotated[
    int | None,
    typer.Option(
        "--port",
        metavar="N",
        min=0,
        max=65535,
        help=f"On 127.0.0.1; 0 takes a free one. Default: PREFECT_API_URL's server, else {DEFAULT_PORT}.",
    ),
]


def ui(port: PortOption = None, store: StoreOption = None) -> None:
    """Start Prefect's UI, to run, schedule, watch, steer and retry from a browser."""

    runs = Store.locate(store)
    # Flow runs inherit these.
    os.environ["EVOALLOC_STORE"] = str(runs.root)
    os.environ["PYTHONSAFEPATH"] = "1"
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "WARNING")
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    with suppress(KeyboardInterrupt), ExitStack() as stack:
        from flows.server import connection, launcher, serving

        configured = connection.configured_url()
        if configured and port is None and configured != launcher.loopback_url(DEFAULT_PORT):
            stack.enter_context(connection.connected())
            where = (
                f"Using the Prefect server that PREFECT_API_URL names: {connection.without_login(configured)}"
            )
        else:
            typer.echo("Starting Prefect.")
            url = _own_server(stack, DEFAULT_PORT if port is None else port, configured)
            serving.mark_dead_runs(runs)
            where = f"Prefect's UI is at {url.removesuffix('/api')}"

        def announce(served: list[str]) -> None:
            names = ", ".join(served) or "nothing (a work pool has the deployments)"
            typer.echo(f"{where}\nServing {names}, with runs in {runs.root}. Ctrl-C stops.")

        serving.serve("evoalloc.deployments", announce)


def _own_server(stack: ExitStack, port: int, configured: str | None) -> str:
    from filelock import FileLock, Timeout

    from flows.server import connection, launcher

    try:
        stack.enter_context(FileLock(launcher.lease_file().with_suffix(".lock"), timeout=0))
    except Timeout:
        address = launcher.lease_file().read_text().removesuffix("/api") or "an address that it will print"
        raise BadInput(f"`evoalloc ui` is running already, at {address}. Use it, or stop it first.") from None
    start = stack.enter_context(connection.server(temporary=False, port=port))
    url = start()
    stack.enter_context(connection.using(url))
    if configured and configured != url:
        shown = connection.without_login(configured)
        typer.echo(f"Command-line runs report to {shown} until you unset PREFECT_API_URL.")
    return url
