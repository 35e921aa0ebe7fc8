"""Usage: python -m benchmarks.speed PART... --openevolve VENV --shinka VENV"""

import argparse
import compileall
import os
import re
import signal
import tempfile
from pathlib import Path

from benchmarks.speed import busy, cpu, long, query, start
from benchmarks.speed.score import part as score
from benchmarks.speed.tools import Tools

PARTS = {"score": score, "busy": busy, "cpu": cpu, "long": long, "start": start, "query": query}
PACKAGES = ("evoalloc", "evoalloc_core", "flows", "storage", "tasks")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed")
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--openevolve", type=Path, help="its virtual environment; without it, it is left out")
    parser.add_argument("--shinka", type=Path, help="the same for ShinkaEvolve")
    parser.add_argument("--keep", type=Path, help="a folder for the stores and logs; default: temporary")
    parser.add_argument("--prefect-home", type=Path, help="one that has a database; default: a new one")
    for name, part in PARTS.items():
        part.add_options(parser.add_argument_group(name, part.__doc__))
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that what we started is ended
    for package in PACKAGES:  # as pip has compiled the peers. A checkout may have no bytecode, and keep none
        compileall.compile_dir(
            Path(__file__).parents[2] / package, quiet=1, rx=re.compile("starter/|builtin/")
        )
    with tempfile.TemporaryDirectory(prefix="evoalloc-speed-") as temporary:
        folder = (options.keep or Path(temporary)).resolve()
        tools = Tools(folder, options.openevolve, options.shinka, options.prefect_home)
        for name in options.parts:
            print(f"\n{name} ({os.cpu_count()} processors, load {os.getloadavg()[0]:.1f})", flush=True)
            PARTS[name].measure(tools, options)


if __name__ == "__main__":
    main()
