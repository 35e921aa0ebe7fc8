"""The evaluator that all three tools get. It scores and sleeps by the program's number, and logs when."""

import random
import time
from pathlib import Path

from harness import log, serve_shinka, work

MEDIAN_SECONDS = float("{median}")
SIGMA = 0.8


def evaluate(program_path: str) -> dict[str, float]:
    program: dict = {}
    exec(Path(program_path).read_text(), program)
    number = program["number"]()
    draws = random.Random(number)
    if number and MEDIAN_SECONDS:
        log(number, *work(MEDIAN_SECONDS * draws.lognormvariate(0, SIGMA)))
    else:
        log(number, time.time(), time.time())
    return {"combined_score": draws.random()}


if __name__ == "__main__":
    serve_shinka(evaluate)
