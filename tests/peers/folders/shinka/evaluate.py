import argparse
from statistics import fmean

from shinka.core import run_shinka_eval


def aggregate(results):
    scores = [1 / (1 + abs(y - (3 * x + 7))) for x, y in results]
    return {
        "combined_score": fmean(scores),
        "public": {"worst": min(scores)},
        "private": {"answer": "THE-ANSWER"},
        "text_feedback": "It is a line.",
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--program_path")
    parser.add_argument("--results_dir")
    args = parser.parse_args()
    metrics, correct, error = run_shinka_eval(
        args.program_path,
        args.results_dir,
        "run_experiment",
        num_runs=6,
        aggregate_metrics_fn=aggregate,
        validate_fn=lambda result: (result[1] >= 0, "It is negative."),
    )
    print(metrics)
