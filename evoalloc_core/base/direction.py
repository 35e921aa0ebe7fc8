"""Arithmetic on scores: which way is better, what is only rounding, and how to subtract without overflow."""

ROUNDING = 1e-10
"""The share of a score that may be rounding, accumulated over a long computation."""
FEW_ROUNDINGS = 1e-14
"""The same for a short computation, such as a sum."""


def sign_of(direction: str) -> int:
    """The factor that makes a better score a higher one."""
    return 1 if direction == "maximize" else -1


def exceeds(score: float, other: float) -> bool:
    """Whether `score` is higher by more than rounding, which is relative to `other`.

    Zero has no size to go by, and is taken for a sum of terms of about 1. Whole numbers are taken for counts.
    """
    if other == 0:
        return score > FEW_ROUNDINGS
    return score - other > (FEW_ROUNDINGS if score % 1 == other % 1 == 0 else ROUNDING) * abs(other)


def differ(score: float, other: float) -> bool:
    """Whether two scores are further apart than rounding, as seen from each."""
    low, high = sorted((score, other))
    return exceeds(high, low) and exceeds(-low, -high)


def scaled_difference(score: float, other: float) -> float:
    """`score - other`, for use in ratios. It is scaled down, since a penalty may be the largest float."""
    return score / 32 - other / 32
