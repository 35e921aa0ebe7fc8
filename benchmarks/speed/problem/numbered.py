"""The evaluator that all three tools get. It scores and sleeps by the program's number, and logs when.

Run as a script, it follows ShinkaEvolve's contract, without the cost of importing ShinkaEvolve.
"""

import fcntl
import json
import random
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

SHARED = Path("{shared}")
MEDIAN_SECONDS = float("{median}")
SIGMA = 0.8
WORKERS = 8


def evaluate(program_path: str) -> dict[str, float]:
    program: dict = {}
    exec(Path(program_path).read_text(), program)
    number = program["number"]()
    draws = random.Random(number)
    began = ended = time.time()
    if number and MEDIAN_SECONDS:
        with _worker():
            began = time.time()
            time.sleep(MEDIAN_SECONDS * draws.lognormvariate(0, SIGMA))
            ended = time.time()
    with (SHARED / "evaluations").open("a") as log:
        log.write(f"{number} {began} {ended}\n")
    return {"combined_score": draws.random()}


def _worker() -> IO[str]:
    """A lock on one of the workers, so that a tool may have more candidates under way than there are."""
    with (SHARED / "queue").open("a") as queue:
        fcntl.flock(queue, fcntl.LOCK_EX)
        while True:
            for index in range(WORKERS):
                worker = (SHARED / f"worker-{index}").open("a")
                with suppress(BlockingIOError):
                    fcntl.flock(worker, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    return worker
                worker.close()
            time.sleep(0.005)


if __name__ == "__main__":
    flags = dict(zip(sys.argv[1::2], sys.argv[2::2], strict=True))
    results = Path(flags["--results_dir"])
    results.mkdir(parents=True, exist_ok=True)
    (results / "metrics.json").write_text(json.dumps(evaluate(flags["--program_path"])))
    (results / "correct.json").write_text(json.dumps({"correct": True, "error": None}))
