"""Users' and models' text, made fit for Prefect's pages and logs."""

import re


def visible(text: str) -> str:
    """The text with its control characters spelled out, as in `\\x1b`."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def fenced(text: str, limit: int = 50_000) -> str:
    """A Markdown code block that nothing in the text can close."""
    shown = visible(text[:limit]).rstrip("\n")
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", shown))])
    rest = f"\n\n{len(text) - limit:,} more characters are in the store." if len(text) > limit else ""
    return f"{fence}text\n{shown}\n{fence}{rest}"
