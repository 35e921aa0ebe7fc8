"""Prompts are Jinja templates in `templates/`. What they are filled with stays text."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

BUILT_IN = Path(__file__).with_name("templates")


def clip(text: str, limit: int) -> str:
    """At most `limit` characters, from both ends: a traceback's last line matters as much as its first."""
    if len(text) <= limit:
        return text
    gap = "\n[...]\n" if "\n" in text else " [...] "
    half = max(1, (limit - len(gap)) // 2)
    return text[:half] + gap + text[-half:]


class Prompts:
    def __init__(self) -> None:
        self._templates = Environment(
            loader=FileSystemLoader(BUILT_IN), undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
        )
        self._templates.filters["clip"] = clip

    def render(self, name: str, /, **values: object) -> str:
        return self._templates.get_template(f"{name}.md").render(values).strip()
