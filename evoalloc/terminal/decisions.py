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
    """A candidate's decisions in words, such as `partial then full`. Repeated ones are named once."""
    return " then ".join(dict.fromkeys(_STEPS.get(action, action) for action in path)) or "undecided"


def tally(counts: Mapping[str, int]) -> str:
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    return ", ".join(f"{n:,} {path}" for path, n in ranked)
