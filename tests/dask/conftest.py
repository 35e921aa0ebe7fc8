from contextlib import closing

import pytest

from evoalloc_core.evaluation import snapshot
from evoalloc_core.problems.prepare import prepare
from evoalloc_core.settings.layers import Layer
from tasks.run.opening import runner_for
from tasks.run.state import SNAPSHOT
from tests.dask.clusters import EXECUTING
from tests.dask.simulated import cluster_in_this_process
from tests.support.runs import write_problem


@pytest.fixture
def runner(tmp_path):
    def make(address, evaluator=EXECUTING, **settings):
        folder = write_problem(tmp_path / "problem", evaluator=evaluator)
        prepared = prepare(str(folder), flags=[Layer("the test", {"dask": address} | settings)])
        snapshot.take(folder, tmp_path / "run" / SNAPSHOT)
        return closing(runner_for(tmp_path / "run", prepared.problem, prepared.settings))

    return make


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """The address of two workers in this process, so that a test can make them fail."""
    with cluster_in_this_process(2, tmp_path_factory.mktemp("pair")) as address:
        yield address
