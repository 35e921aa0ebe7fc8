"""The words for the allocator's decisions, shared by the live display and the summary."""

from collections.abc import Mapping, Sequence

_STEPS = {
    "FULL_EVAL": "full",
    "PARTIAL_EVAL": "partial",
    "DISCARD": "discarded",
    "CONTINUE_TO_FULL": "full",
    "STOP": "stopped",
}


def path_name(path: Sequence[str]) -> str:
    """A race of many partial steps reads the same as one of a single step."""
    return " then ".join(dict.fromkeys(_STEPS.get(action, action) for action in path)) or "undecided"


def tally(paths: Mapping[str, int]) -> str:
    ranked = sorted(paths.items(), key=lambda item: (-item[1], item[0]))
    return ", ".join(f"{n:,} {path}" for path, n in ranked)
