import runpy

from openevolve.evaluation_result import EvaluationResult


def miss(path, count):
    f = runpy.run_path(path)["f"]
    return sum(abs(f(x) - (3 * x + 7)) for x in range(count)) / count


def evaluate_stage1(path):
    return {"runs": 1.0, "closeness": 1 / (1 + miss(path, 2))}


def evaluate_stage2(path):
    closeness = 1 / (1 + miss(path, 20))
    metrics = {"combined_score": closeness, "closeness": closeness, "score": -1.0}
    return EvaluationResult(metrics=metrics, artifacts={"hint": b"a line"})


def evaluate(path):
    return evaluate_stage2(path)
