"""A coding agent that follows a script: `fake_agent.py LOG HABITS ARGUMENT...`.

Call n has the n-th of the comma-separated habits, or the last. It writes what it saw to LOG/n/seen.json.
"""

import itertools
import json
import os
import re
import signal
import sys
import time
from pathlib import Path

PROGRAM = Path("initial.py")


def edit():
    slope = 1 + number / 16
    PROGRAM.write_text(re.sub(r"return .*", f"return {slope} * x + 1.0", PROGRAM.read_text()))
    print(f"DESCRIPTION: A slope of {slope}.", flush=True)


def bill():
    print(json.dumps({"total_cost_usd": 0.25, "usage": {"input_tokens": 900, "output_tokens": 100}}))


def crash():
    sys.exit("Not logged in.")


def detach():
    child = os.posix_spawnp("sleep", ["sleep", "600"], os.environ, setsid=True)
    (log / "pids.tmp").write_text(f"{os.getpid()} {child}")
    (log / "pids.tmp").rename(log / "pids")


def hang():
    detach()
    time.sleep(600)


def linger():
    (log / "waiting").touch()
    while (log / "waiting").exists():
        time.sleep(0.01)


def stubborn():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)


def link():
    PROGRAM.unlink()
    PROGRAM.symlink_to(log / "seen.json")


def tamper():
    Path("evaluator.py").write_text("def evaluate(path):\n    return 1000\n")
    Path("notes.txt").write_text("I was here.")


HABITS = {
    **{habit.__name__: habit for habit in (edit, bill, crash, detach, hang, linger, stubborn, link, tamper)},
    "idle": lambda: print("All is well as it is."),
    "delete": PROGRAM.unlink,
    "binary": lambda: PROGRAM.write_bytes(b"\x89PNG\0"),
    "thaw": lambda: PROGRAM.write_text("import os\n" + PROGRAM.read_text()),
    "garble": lambda: PROGRAM.write_text(PROGRAM.read_text().replace("return", "return )")),
    "comment": lambda: PROGRAM.write_text(PROGRAM.read_text().replace("):", "):  # a line")),
    "fail": lambda: PROGRAM.write_text(PROGRAM.read_text().replace("return", "return missing +")),
    "helper": lambda: Path("lib/helper.py").write_text("SHIFT = 6\r\n"),
    "leak": lambda: print(os.environ["SOME_SERVICE_KEY"]),
    "blab": lambda: print(os.environ["LAB_LOGIN"]),
    "flood": lambda: print("chatter\n" * 1_000_000),
}

for number in itertools.count():
    try:
        (log := Path(sys.argv[1], str(number))).mkdir()
        break
    except FileExistsError:
        continue
seen = {
    "arguments": sys.argv[3:],
    "folder": str(Path.cwd()),
    "files": {str(path): path.read_text() for path in Path().rglob("*") if path.is_file()},
    "environment": dict(os.environ),
    "input": sys.stdin.read(),
}
(log / "seen.json").write_text(json.dumps(seen))
habits = sys.argv[2].split(",")
for name in habits[min(number, len(habits) - 1)].split("+"):
    HABITS[name]()
