import os
from pathlib import Path

from evoalloc_core.evaluation import snapshot
from evoalloc_core.evaluation.sandbox.workspace import Workspace, remove


def test_a_tree_deeper_than_any_path_is_removed(tmp_path, monkeypatch):
    (tmp_path / "kept").mkdir()
    (tmp_path / "kept" / "data").touch()
    monkeypatch.chdir(tmp_path)
    for _ in range(1200):
        Path("deeper").mkdir()
        os.chdir("deeper")
    Path("link").symlink_to(tmp_path / "kept")
    Path().chmod(0)
    os.chdir(tmp_path)
    remove(tmp_path / "deeper")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["data", "kept"]


def test_no_copy_holds_a_secret(tmp_path):
    source, scratch = tmp_path / "problem", tmp_path / "scratch"
    (source / "lib").mkdir(parents=True)
    scratch.mkdir()
    for name in ("initial.py", ".env", ".netrc", ".pypirc", "lib/.npmrc"):
        (source / name).touch()
    snapshot.take(source, tmp_path / "snapshot")
    Workspace(source, scratch, "initial.py", "evaluator.py").prepare({})
    for copy in (tmp_path / "snapshot", scratch / "problem"):
        assert {path.name for path in copy.rglob("*")} == {"initial.py", "lib"}
