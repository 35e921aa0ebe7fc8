"""The words for what became of candidates, shared by the live display and the summary."""

from collections.abc import Mapping, Sequence

_STEPS = {
    "FULL_EVAL": "full",
    "PARTIAL_EVAL": "partial",
    "DISCARD": "discarded",
    "CONTINUE_TO_FULL": "full",
    "STOP": "stopped",
}
_OVERRULED = {"explore": "explored", "warmup": "run in warm-up", "validation": "run for the challenger"}


def path_name(path: Sequence[str], cause: str | None) -> str:
    """A race of many partial steps reads the same as one of a single step."""
    name = " then ".join(dict.fromkeys(_STEPS.get(action, action) for action in path)) or "undecided"
    return f"{name} but {_OVERRULED[cause]}" if cause in _OVERRULED else name


def tally(paths: Mapping[str, int]) -> str:
    ranked = sorted(paths.items(), key=lambda item: (-item[1], item[0]))
    return ", ".join(f"{n:,} {path}" for path, n in ranked)
