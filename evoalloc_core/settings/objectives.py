"""The settings `evaluation.objectives` and `evaluation.constraints`: what a program's metrics are held to."""

import math
import re
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from evoalloc_core.settings.base import listed

MAX_OBJECTIVES = 6
_CONSTRAINT = re.compile(r"([^<>=!≤≥]+?)\s*(<=|>=|==|!=|[<>=≤≥])\s*([^\s<>=!≤≥]+)")
_SPELLINGS = {"≤": "<=", "≥": ">=", "=": "=="}
_TRUTHS = {"true": "1", "false": "0"}
_DIRECTIONS = {f"{end}{rest}": f"{end}imize" for end in ("max", "min") for rest in ("", "imize", "imise")}


@dataclass(frozen=True)
class Constraint:
    """A bound on a metric, such as `memory_mb <= 512`."""

    text: str
    metric: str
    relation: str
    """One of `<`, `<=`, `>`, `>=`, `==` and `!=`."""
    bound: float
    on_mean: bool
    """Whether it bounds the mean over the instances, and not each one."""

    @classmethod
    def parse(cls, text: str) -> "Constraint":
        match = _CONSTRAINT.fullmatch(text.strip())
        if not match or not math.isfinite(bound := _number(match[3])):
            raise ValueError(
                "expected a metric, a comparison and a plain number, such as `memory_mb <= 512`. "
                "For several, give a list"
            )
        mean = re.fullmatch(r"mean\s*\(\s*(.+?)\s*\)", match[1], re.IGNORECASE)
        relation = _SPELLINGS.get(match[2], match[2])
        return cls(text.strip(), mean[1] if mean else match[1], relation, bound, bool(mean))


def _number(text: str) -> float:
    try:
        return float(_TRUTHS.get(text.lower(), text))
    except ValueError:
        return math.nan


def _directions(value: object) -> object:
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise ValueError(
            "expected a direction for each metric, as in {accuracy: maximize, seconds: minimize}"
        )
    found = {name: _DIRECTIONS.get(str(given).strip().lower()) for name, given in value.items()}
    if unclear := [name for name, direction in found.items() if not direction]:
        raise ValueError(f"give `{unclear[0]}` a direction, as in {{accuracy: maximize, seconds: minimize}}")
    return found


Objectives = Annotated[
    dict[str, Literal["maximize", "minimize"]], Field(max_length=MAX_OBJECTIVES), BeforeValidator(_directions)
]
Constraints = Annotated[
    tuple[
        Annotated[str, Field(max_length=200), AfterValidator(lambda text: Constraint.parse(text).text)], ...
    ],
    BeforeValidator(listed),
]
