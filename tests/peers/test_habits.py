"""What the authors of peers' folders do, beyond the letter of the contract."""

import os

import pytest

from evoalloc_core.base.errors import BadInput
from evoalloc_core.problems.prepare import prepare
from tests.support.runs import run, write_problem

POOL = """\
import multiprocessing, sys
from concurrent.futures import ProcessPoolExecutor

def in_pool(function, argument):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, argument).result()
"""
OPENEVOLVE = """
from openevolve.evaluation_result import EvaluationResult

def score(path):
    return EvaluationResult({"combined_score": 0.5})

def evaluate(path):
    return in_pool(score, path)
"""
SHINKA = """
from shinka.core.wrap_eval import save_json_results

if __name__ == "__main__":
    save_json_results(sys.argv[4], {"combined_score": in_pool(abs, -0.5)}, True)
"""


@pytest.mark.parametrize("evaluator", [OPENEVOLVE, SHINKA], ids=["openevolve", "shinka"])
def test_an_evaluator_may_spawn_a_pool(store, tmp_path, evaluator):
    folder = write_problem(tmp_path / "p", evaluator=POOL + evaluator)
    assert run(store, folder, max_candidates=1, workers=1)["seed_score"] == 0.5


def parameters(tmp_path, config):
    (tmp_path / "config.yaml").write_text(config)
    folder = write_problem(tmp_path / "p")
    return prepare(str(folder), config=tmp_path / "config.yaml").settings.models[0].parameters


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ('llm: {primary_model: m, top_p: "0.4", max_tokens: 1e4}', {"top_p": 0.4, "max_tokens": 10_000}),
        ('evo_config: {llm_models: [m], llm_kwargs: {max_tokens: "900"}}', {"max_tokens": 900}),
    ],
)
def test_parameters_are_sent_as_numbers(tmp_path, config, expected):
    assert parameters(tmp_path, config) == expected


def test_a_parameter_that_is_no_number_is_named(tmp_path):
    with pytest.raises(BadInput, match=r"config\.yaml, `llm\.temperature`"):
        parameters(tmp_path, "llm: {primary_model: m, temperature: warm}")


def test_a_folder_name_in_another_encoding_is_refused(tmp_path):
    folder = write_problem(tmp_path / os.fsdecode(b"caf\xe9"))
    with pytest.raises(BadInput, match="Rename the folder"):
        prepare(str(folder))
