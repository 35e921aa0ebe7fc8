import pytest

from storage.store import Store
from tests.storage.sample import fill


@pytest.fixture
def store(tmp_path):
    """An empty store, at a path that SQL, a glob or Hive partitioning could misread."""
    return Store(tmp_path / "it's [a] seed=1 store*")


@pytest.fixture
def filled(store):
    return fill(store)
