"""What the evaluators share: the workers, the log, and ShinkaEvolve's contract."""

import fcntl
import json
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

SHARED = Path("{shared}")
WORKERS = 8


def work(seconds: float) -> tuple[float, float]:
    """Sleep on one of the workers, once one is free. Returns when that began and ended."""
    with _worker():
        began = time.time()
        time.sleep(seconds)
        return began, time.time()


def log(*fields: object) -> None:
    with (SHARED / "evaluations").open("a") as file:
        file.write(" ".join(map(str, fields)) + "\n")


def serve_shinka(evaluate: Callable[[str], dict[str, float]]) -> None:
    """Be ShinkaEvolve's `evaluate.py`, without the cost of importing ShinkaEvolve."""
    flags = dict(zip(sys.argv[1::2], sys.argv[2::2], strict=True))
    results, metrics = Path(flags["--results_dir"]), evaluate(flags["--program_path"])
    results.mkdir(parents=True, exist_ok=True)
    (results / "metrics.json").write_text(json.dumps(metrics))
    (results / "correct.json").write_text(json.dumps({"correct": "error" not in metrics, "error": None}))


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
