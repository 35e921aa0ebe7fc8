"""Users' and models' text, made fit for Prefect's pages and logs."""

import re

_LONGEST = 50_000


def visible(text: str) -> str:
    """The text with its control characters spelled out, as in `\\x1b`."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def fenced(text: str) -> str:
    """A Markdown code block that nothing in the text can close."""
    shown = visible(text[:_LONGEST]).rstrip("\n")
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", shown))])
    rest = f"\n\n{len(text) - _LONGEST:,} more characters are in the store." if len(text) > _LONGEST else ""
    return f"{fence}text\n{shown}\n{fence}{rest}"
