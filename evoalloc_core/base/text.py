"""Text and numbers as the terminal, the report, Prefect's pages and prompts show them."""

import math
import re
from collections.abc import Sequence

# Control characters but tab and newline, marks that reorder or break a line, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """Text that is safe to print: control characters are spelled out, as in `\\x1b`.

    Give the result to rich as a `Text`, so that brackets are not read as markup.
    """
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def number(value: float | None) -> str:
    """A score to six significant digits, or a dash."""
    return "–" if value is None else f"{value:,.0f}" if 1e5 <= abs(value) < 1e12 else f"{value:,.6g}"


def one_line(text: str, width: int) -> str:
    """`plain` text on one line of at most `width` characters."""
    line = plain(" ".join(text.split()))
    return line if len(line) <= width else line[: width - 1] + "…"


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun if n == 1 else noun + 's'}"


def first_few(names: Sequence[str], most: int = 6) -> str:
    """`a, b and 3 more`."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def money(cost: float | None) -> str:
    if cost and 0 < cost < 0.00005:
        return "under $0.0001"
    return "price unknown" if cost is None else f"${cost:,.{4 if 0 < cost < 0.1 else 2}f}"


def amount(value: float) -> str:
    return "never" if math.isinf(value) else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min {rest} s" if minutes else f"{rest} s"


def bar_for(text: str) -> str:
    """The backticks of a fence that nothing in `text` can close."""
    return "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", text))])


def fenced(text: str, language: str = "") -> str:
    """`text` in a fence that nothing inside it can close."""
    bar = bar_for(text)
    return f"{bar}{language}\n{text.rstrip()}\n{bar}"
