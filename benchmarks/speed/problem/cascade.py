"""The peers' evaluator of the problem in `world`. It runs the same instances, as `plan.json` says.

OpenEvolve calls the stages, and applies the thresholds itself. ShinkaEvolve runs this as a script.
"""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import fmean

import world
from harness import serve_shinka
from instances import evaluate_instance
from plan import Plan

PLAN = Plan(**json.loads(Path(__file__).with_name("plan.json").read_text()))
_scores: dict[str, list[float]] = {}
"""So far, by the program's path."""


def evaluate(program_path: str) -> dict[str, float]:
    while True:
        metrics = _go_on(program_path)
        if "error" in metrics or not PLAN.next_instances(_scores[program_path], world.INSTANCES):
            return metrics


def _go_on(program_path: str) -> dict[str, float]:
    scores = _scores.setdefault(program_path, [])
    batch = PLAN.next_instances(scores, world.INSTANCES)
    try:
        with ThreadPoolExecutor(PLAN.threads) as pool:
            scores += pool.map(partial(_score, program_path), batch)
    except RuntimeError:
        return {"combined_score": 0.0, "error": 1.0}
    return {"combined_score": fmean(scores)}


def _score(program_path: str, instance: int) -> float:
    return evaluate_instance(program_path, instance)["score"] - world.EASE[instance]


evaluate_stage1 = evaluate_stage2 = evaluate_stage3 = _go_on

if __name__ == "__main__":
    serve_shinka(evaluate)
