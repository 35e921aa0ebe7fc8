"""Arithmetic on scores: which way is better, and how to subtract two without overflow."""

_LARGEST = 1e300


def sign_of(direction: str) -> int:
    """The factor that makes a better score a higher one."""
    return 1 if direction == "maximize" else -1


def difference(score: float, other: float) -> float:
    """`score - other`, capped far enough below infinity to be summed: a penalty may be the largest float."""
    return max(-_LARGEST, min(_LARGEST, score - other))
