"""A store of each released format still opens, whole. The archives in `formats` are never made again.

Each has `agent`, a completed run of `evoalloc` on a scripted model; `cut`, a run of `learned` that stopped
with paid results in a journal; and `rows.json`, what the tables held.
"""

import json
import shutil
from pathlib import Path

import pytest

from evoalloc import BadInput
from evoalloc_core.settings.layers import Layer
from storage.store import FORMAT, Store
from tasks.run.resuming import resume
from tests.support.model_server import ModelServer
from tests.support.runs import play, rows
from tests.support.scripted import script, served_by


@pytest.fixture(params=range(1, FORMAT + 1))
def old(request, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("formats") / f"{request.param}.zip", tmp_path)
    return Store(tmp_path / "store")


def test_every_row_and_column_is_as_it_was(old):
    for table, held in json.loads((old.root.parent / "rows.json").read_text()).items():
        columns = ", ".join(f'"{name}"' for name in held[0])
        found = rows(old, f"select {columns} from {table} order by all")
        assert json.loads(json.dumps(found, default=str)) == held


def test_its_runs_go_on(old):
    with resume(old, "cut") as session:
        session.run(play)
    with ModelServer(script) as server:
        changes = [Layer("flags", served_by(server) | {"max_candidates": 48})]
        with resume(old, "agent", changes) as session:
            session.run(play)
    assert [tuple(row.values()) for row in rows(old, "select status, candidates from runs")] == [
        ("completed", 48)
    ] * 2


def test_only_a_commit_raises_the_format(old):
    def version():
        return json.loads((old.root / "format.json").read_text())["version"]

    before = version()
    rows(old, "from runs")
    with pytest.raises(BadInput, match="cannot change"):
        resume(old, "cut", [Layer("flags", {"direction": "minimize"})])
    assert version() == before
    with resume(old, "cut"):
        assert version() == FORMAT
