import os
from pathlib import Path

from evoalloc_core.evaluation.child.workspace import remove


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
