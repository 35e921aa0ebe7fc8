"""Kills runs at random times, resumes them, and compares each with a run that was left alone.

The model is scripted; evaluators, the store and the kills are real. Under `--lag auto` no two runs are alike,
so their tables are checked against their journals instead, and some evaluations straggle. By default each
attempt is forked from a warm process and runs without Prefect. With --cli it is the `evoalloc` command, with
a Prefect server.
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
from tests.resume.model import EVALUATOR, script
from tests.support.model_server import ModelServer
from tests.support.runs import rows

CANDIDATES = 16
STRAGGLING = f"""{EVALUATOR}
import random, time
at_once = evaluate_instance

def evaluate_instance(program_path, x):
    time.sleep(0.02 * random.Random(open(program_path).read()).lognormvariate(0, 1.5))
    return at_once(program_path, x)
"""
WATCHED_COMMAND = """
import pathlib, sys
from tests.resume.killable import KillableRun
from evoalloc.__main__ import main
KillableRun(pathlib.Path(sys.argv.pop(1))).watch()
main()
"""


class Forked:
    """Runs without Prefect."""

    def begin(self, killable: KillableRun, lag: str) -> None:
        self._process = begin(killable, {"lag": lag, "max_candidates": CANDIDATES})
        self.pid = self._process.pid

    def exit_code(self) -> int | None:
        return self._process.exitcode


class Commands:
    """Runs of the real command."""

    def __init__(self, model_url: str, prefect_url: str) -> None:
        self._model = ["--model", "openai/scripted", "--api-base", model_url]
        self._environment = {**os.environ, "PREFECT_API_URL": prefect_url, "PYTHONPATH": str(ROOT)}

    def begin(self, killable: KillableRun, lag: str) -> None:
        words = ["resume", "r"]
        if not killable.store.exists("r"):
            words = ["run", killable.problem, "--run-id", "r", "--lag", lag, "--max-candidates", CANDIDATES]
            words += self._model
        command = [
            sys.executable,
            "-c",
            WATCHED_COMMAND,
            killable.folder,
            *words,
            "--store",
            killable.store.root,
        ]
        self._process = subprocess.Popen(map(str, command), env=self._environment, stdout=subprocess.DEVNULL)
        self.pid = self._process.pid

    def exit_code(self) -> int | None:
        return self._process.poll()


def attempt(
    launcher: Forked | Commands, killable: KillableRun, lag: str, patience: float
) -> tuple[bool, float]:
    """Kill the run `patience` seconds after its first result. Gives whether it was killed, and its time."""
    killable.folder.mkdir(exist_ok=True)
    known = len(killable.noted("paid"))
    launcher.begin(killable, lag)
    while launcher.exit_code() is None and len(killable.noted("paid")) == known:
        time.sleep(0.01)
    began, children = time.monotonic(), []
    while launcher.exit_code() is None:
        if time.monotonic() - began > patience:
            with contextlib.suppress(psutil.NoSuchProcess):
                process = psutil.Process(launcher.pid)
                children += process.children(recursive=True)
                process.kill()
        time.sleep(0.005)
    seconds = time.monotonic() - began
    if launcher.exit_code() not in (0, -9):
        sys.exit(f"A run failed with exit code {launcher.exit_code()}.")
    if left := survivors(children):
        sys.exit(f"These outlived their run: {left}")
    return bool(launcher.exit_code()) and rows(killable.store, "from runs")[0][
        "status"
    ] == "interrupted", seconds


def measure(
    launcher: Forked | Commands, folder: Path, wanted: int, draw: random.Random, lags: list[str]
) -> bool:
    references = {}
    kills = runs = differing = twice = kept = 0
    while kills < wanted:
        lag = lags[runs % len(lags)]
        evaluator = STRAGGLING if lag == "auto" else EVALUATOR
        if lag not in references:
            calm = KillableRun(folder / f"calm-{lag}", evaluator)
            _, seconds = attempt(launcher, calm, lag, float("inf"))
            references[lag] = calm.outcome(), seconds
        expected, seconds = references[lag]
        killable = KillableRun(folder / str(runs), evaluator)
        while attempt(
            launcher, killable, lag, draw.uniform(0, seconds / 5) if kills < wanted else float("inf")
        )[0]:
            kills += 1
        runs += 1
        differing += bool(killable.unaccounted()) if lag == "auto" else killable.outcome() != expected
        twice += len(killable.paid_twice())
        kept += len(killable.noted("kept"))
    print(f"{kills} kills in {runs} runs, at lags {sorted(references)}, with a scripted model")
    print(f"runs that differ from an uninterrupted one, or under auto from their journals: {differing}")
    print(f"journal entries made again after reaching the disk: {twice} of {kept}")
    return not (differing or twice)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0, help="decides the times of the kills")
    parser.add_argument("--lags", nargs="+", default=["0", "2"], help="taken in turns")
    parser.add_argument("--cli", action="store_true", help="kill the real command, which is slower")
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        launcher: Forked | Commands = Forked()
        if options.cli:
            from flows.server.launcher import own_server

            model = stack.enter_context(ModelServer(script))
            launcher = Commands(model.url, stack.enter_context(own_server(temporary=True))())
        sys.exit(not measure(launcher, folder, options.kills, random.Random(options.seed), options.lags))


if __name__ == "__main__":
    main()
