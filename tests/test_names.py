import ast
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_no_class_name_means_two_things():
    homes = defaultdict(list)
    for package in ("evoalloc", "evoalloc_core", "flows", "storage", "tasks"):
        for path in (ROOT / package).rglob("*.py"):
            for node in ast.parse(path.read_bytes()).body:
                if isinstance(node, ast.ClassDef):
                    homes[node.name.lstrip("_")].append(str(path.relative_to(ROOT)))
    assert "Episode" in homes
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}
