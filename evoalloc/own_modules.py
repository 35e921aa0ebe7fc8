"""`storage`, `tasks` and `flows` are common names. These keep a user's modules from standing in for ours."""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

NAMES = ("storage", "tasks", "flows")
ROOT = Path(__file__).resolve().parent.parent


class _OwnFinder:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [str(ROOT)]) if name in NAMES else None


def prefer() -> None:
    """Import ours, whatever is on the path. For processes that are ours alone: commands and flow runs."""
    if _OwnFinder not in sys.meta_path:
        sys.meta_path.insert(0, _OwnFinder)
