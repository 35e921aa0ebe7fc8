"""Settings as a Python caller gives them."""

import difflib
import json
import os
from collections.abc import Collection, Mapping
from typing import Any

from evoalloc_core.base.errors import BadInput
from evoalloc_core.settings.layers import Layer


def keyword_layers(
    keywords: Mapping[str, object], allowed: Collection[str], settings: Mapping[str, Any] | None
) -> list[Layer]:
    """The keywords and then `settings`, as flags come before `--set`. A keyword that is None is not given."""
    if name := min(keywords.keys() - allowed, default=""):
        close = difflib.get_close_matches(name, allowed, 1)
        hint = f"Did you mean `{close[0]}`?" if close else "Give other settings as settings={...}."
        raise BadInput(f"`{name}` is not a keyword here. {hint}")
    if not isinstance(settings, Mapping | None):
        raise BadInput('`settings` is a dict, such as {"allocator.exploration_rate": 0.1}.')
    given = {name: value for name, value in keywords.items() if value is not None}
    return [Layer("keywords", plain_data(given)), Layer("settings", plain_data(settings or {}))]


def plain_data(value: object) -> Any:
    """As it would be read from JSON: paths become text, and numpy's values Python's."""
    try:
        return json.loads(json.dumps(value, default=_simpler))
    except (TypeError, ValueError) as error:
        raise BadInput(f"Give only numbers, text, lists and dicts: {error}.") from None


def _simpler(value: Any) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} is none of these")
