"""Stored text and numbers, made fit for a terminal."""

import math

from evoalloc_core.base.text import number as number
from evoalloc_core.base.text import plain as plain


def one_line(text: str, width: int) -> str:
    """`plain` text on one line of at most `width` characters."""
    line = plain(" ".join(text.split()))
    return line if len(line) <= width else line[: width - 1] + "…"


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun if n == 1 else noun + 's'}"


def money(cost: float | None) -> str:
    return "price unknown" if cost is None else f"${cost:,.{4 if 0 < cost < 0.1 else 2}f}"


def amount(value: float) -> str:
    return "never" if math.isinf(value) else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min {rest} s" if minutes else f"{rest} s"
