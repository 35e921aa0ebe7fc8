"""The command, run in the test's own process, where Prefect and LiteLLM are imported already."""

import gc
import io
import os
import signal
import subprocess
import sys
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from unittest import mock

from evoalloc.__main__ import main


@contextmanager
def lent_process(server=None):
    """A command takes the process for its own, which is undone. `server` is a Prefect API address."""
    from prefect.settings import PREFECT_API_URL, PREFECT_HOME, temporary_settings

    settings = {PREFECT_API_URL: server, PREFECT_HOME: os.environ["PREFECT_HOME"]}
    handler, thresholds = signal.getsignal(signal.SIGTERM), gc.get_threshold()
    try:
        with mock.patch.dict(os.environ), temporary_settings(settings):
            yield
    finally:
        signal.signal(signal.SIGTERM, handler)
        gc.set_threshold(*thresholds)


def run_here(arguments, store, folder, server=None):
    """Gives what `subprocess.run` would. An exception that would end in a traceback is raised."""
    command, code = ["evoalloc", *map(str, arguments)], 0
    with (
        lent_process(server),
        chdir(folder),
        mock.patch.object(sys, "argv", command),
        redirect_stdout(io.StringIO()) as out,
        redirect_stderr(io.StringIO()) as err,
    ):
        os.environ["EVOALLOC_STORE"] = str(store.root)
        try:
            main()
        except SystemExit as end:
            code = end.code
    return subprocess.CompletedProcess(command, code, out.getvalue(), err.getvalue())
