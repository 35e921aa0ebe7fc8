"""What all sections of the settings share."""

import re
import shlex
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

_SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def _number(value: object) -> object:
    """YAML reads `1e6` as text, and `yes` as a truth value that would pass for 1."""
    if isinstance(value, bool):
        raise ValueError("expected a number, not a truth value")
    if isinstance(value, str) and re.fullmatch(r"[-+]?[\d.]+[eE][-+]?\d+", value.strip()):
        return float(value)
    return value


def _seconds(value: object) -> object:
    if isinstance(value, str) and (match := re.fullmatch(r"([\d.]+)\s*([a-z]+)", value.strip().lower())):
        if match[2] not in _SECONDS:
            raise ValueError("expected a duration such as 30s, 5m or 2h")
        return float(match[1]) * _SECONDS[match[2]]
    return _number(value)


def listed(value: object) -> object:
    """Read one text as a list of one, and an empty key as an empty list."""
    return () if value is None else (value,) if isinstance(value, str) else value


def words(value: object) -> object:
    """A command on one line is split as a shell would split it, but no shell runs it."""
    if isinstance(value, str):
        value = shlex.split(value)
        if {"|", "||", "&&", ";", ">", "<"} & set(value):
            raise ValueError("no shell runs the command, so put pipes and sequences in a script")
    if not isinstance(value, list):
        return () if value is None else value
    if any(isinstance(word, dict) for word in value):
        raise ValueError('put each placeholder in quotes, as in "{program}" or "{prompt}"')
    return [str(word) if type(word) in (int, float) else word for word in value]


Number = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_number)]
Count = Annotated[int, Field(ge=1), BeforeValidator(_number)]
Natural = Annotated[int, Field(ge=0), BeforeValidator(_number)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), BeforeValidator(_number)]
Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(_number)]
Duration = Annotated[float, Field(gt=0, le=1e9), BeforeValidator(_seconds)]
Command = Annotated[tuple[str, ...], BeforeValidator(words)]


class Section(BaseModel):
    """A frozen group of settings. Each field's docstring is its documentation."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)
