"""Kills runs at random times, resumes them, and compares each with a run that was left alone.

The model is scripted; evaluators, the store and the kills are real. By default a sitting is forked from a
warm process and runs without Prefect. With --cli it is the `evoalloc` command, with a Prefect server.
"""

import argparse
import contextlib
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.resume.killable import ROOT, KillableRun, begin, survivors
from tests.resume.model import script
from tests.support.model_server import ModelServer
from tests.support.runs import rows

CANDIDATES = 16
WATCHED_COMMAND = """
import pathlib, sys
from tests.resume.killable import Ordeal
from evoalloc.__main__ import main
Ordeal(pathlib.Path(sys.argv.pop(1))).watch()
main()
"""


class Forked:
    """Sittings without Prefect."""

    def begin(self, ordeal: KillableRun, lag: int) -> None:
        self._process = begin(ordeal, {"lag": lag, "max_candidates": CANDIDATES})
        self.pid = self._process.pid

    def exit_code(self) -> int | None:
        return self._process.exitcode


class Commands:
    """Sittings of the real command."""

    def __init__(self, model_url: str, prefect_url: str) -> None:
        self._model = ["--model", "openai/scripted", "--api-base", model_url]
        self._environment = {**os.environ, "PREFECT_API_URL": prefect_url, "PYTHONPATH": str(ROOT)}

    def begin(self, ordeal: KillableRun, lag: int) -> None:
        words = ["resume", "r"]
        if not ordeal.store.exists("r"):
            words = ["run", ordeal.problem, "--run-id", "r", "--lag", lag, "--max-candidates", CANDIDATES]
            words += self._model
        command = [sys.executable, "-c", WATCHED_COMMAND, ordeal.folder, *words, "--store", ordeal.store.root]
        self._process = subprocess.Popen(map(str, command), env=self._environment, stdout=subprocess.DEVNULL)
        self.pid = self._process.pid

    def exit_code(self) -> int | None:
        return self._process.poll()


def sit(sittings: Forked | Commands, ordeal: KillableRun, lag: int, patience: float) -> tuple[bool, float]:
    """Kill a sitting `patience` seconds after its first result. Gives whether it was killed, and its time."""
    ordeal.folder.mkdir(exist_ok=True)
    known = len(ordeal.noted("paid"))
    sittings.begin(ordeal, lag)
    while sittings.exit_code() is None and len(ordeal.noted("paid")) == known:
        time.sleep(0.01)
    began, children = time.monotonic(), []
    while sittings.exit_code() is None:
        if time.monotonic() - began > patience:
            with contextlib.suppress(psutil.NoSuchProcess):
                process = psutil.Process(sittings.pid)
                children += process.children(recursive=True)
                process.kill()
        time.sleep(0.005)
    seconds = time.monotonic() - began
    if sittings.exit_code() not in (0, -9):
        sys.exit(f"A sitting failed with exit code {sittings.exit_code()}.")
    if left := survivors(children):
        sys.exit(f"These outlived their run: {left}")
    return bool(sittings.exit_code()) and rows(ordeal.store, "from runs")[0][
        "status"
    ] == "interrupted", seconds


def measure(sittings: Forked | Commands, folder: Path, wanted: int, draw: random.Random) -> bool:
    references = {}
    kills = runs = differing = twice = kept = 0
    while kills < wanted:
        lag = runs % 2 * 2
        if lag not in references:
            calm = KillableRun(folder / f"calm-{lag}")
            _, seconds = sit(sittings, calm, lag, float("inf"))
            references[lag] = calm.outcome(), seconds
        expected, seconds = references[lag]
        ordeal = KillableRun(folder / str(runs))
        while sit(sittings, ordeal, lag, draw.uniform(0, seconds / 5) if kills < wanted else float("inf"))[0]:
            kills += 1
        runs += 1
        differing += ordeal.outcome() != expected
        twice += len(ordeal.paid_twice())
        kept += len(ordeal.noted("kept"))
    print(f"{kills} kills in {runs} runs, at lags {sorted(references)}, with a scripted model")
    print(f"runs that differ from an uninterrupted one: {differing}")
    print(f"journal entries made again after reaching the disk: {twice} of {kept}")
    return not (differing or twice)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0, help="decides the times of the kills")
    parser.add_argument("--cli", action="store_true", help="kill the real command, which is slower")
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        sittings: Forked | Commands = Forked()
        if options.cli:
            from flows.server.launcher import own_server

            model = stack.enter_context(ModelServer(script))
            sittings = Commands(model.url, stack.enter_context(own_server(temporary=True))())
        sys.exit(0 if measure(sittings, folder, options.kills, random.Random(options.seed)) else 1)


if __name__ == "__main__":
    main()
