"""Stored text and scores, as the terminal, the report and Prefect's pages all show them."""

import re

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
