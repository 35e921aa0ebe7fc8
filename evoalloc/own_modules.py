"""`storage`, `tasks` and `flows` are common names. This keeps a user's modules from shadowing ours."""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path

from evoalloc_core.base.errors import BadInput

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


def require() -> None:
    """Raise `BadInput` if a Python caller's module shadows ours. We must not replace theirs."""
    theirs = [
        f"`{name}` ({origin})"
        for name in NAMES
        if (origin := _origin(name)) and Path(origin).resolve() != ROOT / name / "__init__.py"
    ]
    if theirs:
        raise BadInput(
            f"EvoAlloc has packages named {', '.join(NAMES)}, and yours stand in their way: "
            f"{', '.join(theirs)}. Rename yours or move them into a package, or use the `evoalloc` command."
        )


def _origin(name: str) -> str | None:
    if name in sys.modules:
        return getattr(sys.modules[name], "__file__", None) or "already imported"
    return spec.origin if (spec := find_spec(name)) else None
