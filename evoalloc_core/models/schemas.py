"""A reply's schema, in the form that OpenAI's strict mode takes."""

import re
from typing import Any

from pydantic import BaseModel

from evoalloc_core.models.library import strict_schema

_REFUSED = frozenset({"default", "minLength", "maxLength"})
"""Keywords that some strict servers reject. The caller validates the reply, so nothing is lost."""


def response_format(shape: type[BaseModel]) -> dict[str, Any]:
    strict = strict_schema(shape)
    name = re.sub(r"[^\w-]", "_", strict["schema"]["title"], flags=re.ASCII)
    return {"type": "json_schema", "json_schema": strict | {"name": name, "schema": _plain(strict["schema"])}}


def _plain(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_plain(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: {name: _plain(inner) for name, inner in value.items()}
        if key in ("properties", "$defs")
        else _plain(value)
        for key, value in schema.items()
        if key not in _REFUSED
    }
