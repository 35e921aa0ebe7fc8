"""Arithmetic on scores: which way is better, and how to subtract two without overflow."""


def sign_of(direction: str) -> int:
    """The factor that makes a better score a higher one."""
    return 1 if direction == "maximize" else -1


def scaled_difference(score: float, other: float) -> float:
    """`score - other`, for use in ratios. It is scaled down, since a penalty may be the largest float."""
    return score / 32 - other / 32
