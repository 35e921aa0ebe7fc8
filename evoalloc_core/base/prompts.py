"""Prompts are Jinja templates in `templates/`. What they are filled with stays text."""

import difflib
from collections.abc import Mapping
from pathlib import Path

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from evoalloc_core.base.errors import BadInput

BUILT_IN = Path(__file__).parents[1] / "templates"
MAX_TEMPLATE = 50_000


def clip(text: str, limit: int) -> str:
    """At most `limit` characters, from both ends: a traceback's last line matters as much as its first."""
    if len(text) <= limit:
        return text
    gap = "\n[...]\n" if "\n" in text else " [...] "
    half = max(1, (limit - len(gap)) // 2)
    return text[:half] + gap + text[-half:]


class Prompts:
    """Our templates, under a user's of the same name. Theirs can include ours as `default/NAME.md`."""

    def __init__(self, overrides: Mapping[str, str] | None = None) -> None:
        ours = jinja2.FileSystemLoader(BUILT_IN)
        theirs = jinja2.DictLoader({f"{name}.md": text for name, text in (overrides or {}).items()})
        self._templates = SandboxedEnvironment(
            loader=jinja2.ChoiceLoader([theirs, ours, jinja2.PrefixLoader({"default": ours})]),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._templates.filters["clip"] = clip

    def render(self, name: str, /, **values: object) -> str:
        try:
            return self._templates.get_template(f"{name}.md").render(values).strip()
        except (jinja2.TemplateError, TypeError, ArithmeticError, RecursionError) as error:
            raise BadInput(
                f"The prompt `{name}` cannot be filled in: {error}. It is given {', '.join(sorted(values))}. "
                "Correct the template; a run that has begun takes it with `resume --set prompts=FOLDER`."
            ) from None


def checked_templates(overrides: dict[str, str]) -> dict[str, str]:
    """Raises `ValueError` for a template that replaces none of ours, or is not Jinja."""
    names = [path.stem for path in BUILT_IN.glob("*.md")]
    for name, text in overrides.items():
        if name not in names:
            closest = difflib.get_close_matches(name, names, 1, 0)[0]
            raise ValueError(f"there is no template `{name}`; did you mean `{closest}`")
        if len(text) > MAX_TEMPLATE:
            raise ValueError(f"`{name}` is over the limit of {MAX_TEMPLATE:,} characters")
        try:
            SandboxedEnvironment().parse(text)
        except jinja2.TemplateSyntaxError as error:
            raise ValueError(f"`{name}`, line {error.lineno}: {error.message}") from None
    return overrides
