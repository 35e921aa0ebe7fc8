"""Runs ShinkaEvolve on the working folder, in its own environment. Arguments: URL CANDIDATES PARALLEL."""

import sys

from shinka.core import EvolutionConfig, ShinkaEvolveRunner
from shinka.database import DatabaseConfig
from shinka.launch import LocalJobConfig


class Runner(ShinkaEvolveRunner):
    """Keeps the concurrency that it is given. On two processors the stock one runs one job at a time."""

    def _validate_concurrency_settings(self, evaluations, proposals, writers, _processors):
        return evaluations, proposals, writers


if __name__ == "__main__":
    url, candidates, parallel = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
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
    Runner(
        search, job, DatabaseConfig(), verbose=False, max_evaluation_jobs=parallel, max_proposal_jobs=parallel
    ).run()
