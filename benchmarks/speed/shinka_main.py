"""Runs ShinkaEvolve on the working folder, in its own environment. It takes `run`'s arguments as JSON."""

import json
import sys

from shinka.core import EvolutionConfig, ShinkaEvolveRunner
from shinka.database import DatabaseConfig
from shinka.launch import LocalJobConfig


class Runner(ShinkaEvolveRunner):
    """Keeps the concurrency that it is given. On two processors the stock one runs one job at a time."""

    def _validate_concurrency_settings(self, evaluations, proposals, writers, _processors):
        return evaluations, proposals, writers


def run(url: str, candidates: int, jobs: int, **database: object) -> None:
    search = EvolutionConfig(
        num_generations=candidates + 1,  # the seed is one
        patch_types=["full"],
        patch_type_probs=[1.0],
        llm_models=[f"local/scripted@{url}"],
        llm_dynamic_selection=None,
        embedding_model=None,
        meta_rec_interval=None,
        results_dir="results",
    )
    job = LocalJobConfig(eval_program_path="problem/evaluator.py", python_executable=sys.executable)
    search.init_program_path = "problem/initial.py"
    population = DatabaseConfig(**database)
    Runner(search, job, population, verbose=False, max_evaluation_jobs=jobs, max_proposal_jobs=jobs).run()


if __name__ == "__main__":
    run(**json.loads(sys.argv[1]))
