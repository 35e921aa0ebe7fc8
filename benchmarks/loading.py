"""How often a run loads its evaluator, and how long it takes: python benchmarks/loading.py

The problem is `scheduling`, with an evaluator that sleeps when it is imported, as if it read a data set.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

PROBLEM = Path(__file__).parents[1] / "evoalloc_core" / "problems" / "builtin" / "scheduling"
SLOW_IMPORT = """
import json, pathlib, time
time.sleep({seconds})
with open({log!r}, "a") as log:
    print(json.dumps(pathlib.Path("initial.py").read_text()), file=log)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1, help="what the import takes")
    parser.add_argument("--candidates", type=int, default=48)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        problem, log = Path(scratch, "slow"), Path(scratch, "log", "loads")
        shutil.copytree(PROBLEM, problem)
        with (problem / "evaluator.py").open("a") as evaluator:
            evaluator.write(SLOW_IMPORT.format(seconds=options.seconds, log=str(log)))
        command = [
            sys.executable,
            "-m",
            "evoalloc",
            "run",
            problem,
            "--store",
            Path(scratch, "store"),
            "--json",
        ]
        command += ["--seed", 1, "--workers", 2, "--max-candidates", options.candidates]
        command += ["--set", f"sandbox.write={log.parent}"]
        began = time.monotonic()
        printed = subprocess.run(list(map(str, command)), capture_output=True, check=True).stdout
        seconds, run = time.monotonic() - began, json.loads(printed)
        loads = Counter(log.read_text().splitlines())
    print(f"{run['past_screen']} candidates, {run['work']:.1f} units of work, best {run['best_score']:.6g}")
    print(f"{loads.total()} loads in {seconds:.0f} s")
    print("programs by their number of loads:", dict(sorted(Counter(loads.values()).items())))


if __name__ == "__main__":
    main()
