"""From a number in a loop to the line that reports it, written so that a failing candidate cannot trip it."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from evoalloc_core.analysis.check.leads import Lead, Reading
from evoalloc_core.analysis.check.sites import Gap
from evoalloc_core.analysis.check.tracing import Series
from evoalloc_core.programs.source import parse

PRINTED = r"^step=(\S+)"
_NAMING = ("id", "name", "asname", "arg")
_FAILURE_KEYS = {"error", "success", "status", "ok", "valid", "timeout"}


class Addition(NamedTuple):
    gap: Gap
    line: str
    reading: Reading
    progress: str | None = None


def additions(lead: Lead, source: str, sign: int) -> Iterator[Addition]:
    """With `report`, and then with `print`, for a process that cannot import EvoAlloc."""
    gap, guard = lead.series.site.gap, ""
    # A case that fails may skip the line. The top of the next pass sees what it has left.
    if lead.series.site.skippable and lead.series.code.name == "loop" and (top := lead.series.code.top):
        expression = (lead.total or lead).series.expression
        if expression.role == "total":
            lead, gap = lead.total or lead, top
        elif expression.text.endswith("[-1]") and expression.writers > 1 and expression.kept:
            gap, guard = top, f"if {expression.text.removesuffix('[-1]')}: "
    value = _value(lead, source, sign)
    taken = any("report" in (getattr(node, field, "") for field in _NAMING) for node in _nodes(source))
    call = f"report as report_step; report_step({value})" if taken else f"report; report({value})"
    yield Addition(gap, f"{guard}from evoalloc.kit import {call}", lead.reading)
    yield Addition(gap, f'{guard}print("step=%r" % float({value}), flush=True)', lead.reading, PRINTED)


def _value(lead: Lead, source: str, sign: int) -> str:
    series = lead.series
    text = series.text
    if entry := _doubtful_entry(series, source):
        # Zero is a fair score for a failure only where it is the worst. NaN repeats the step before.
        worst = lead.reading.sign * sign > 0 and min(series.values) >= 0
        default = "0" if worst else 'float("nan")'
        text = f"{entry[1]}.get({entry[2]}, {default})"
    if lead.reading.sign > 0:
        return text
    if set(series.values) <= {0, 1}:  # numpy's truth values cannot be negated
        return f"-float({text})"
    is_operand = isinstance(
        ast.parse(text, mode="eval").body, ast.Name | ast.Attribute | ast.Subscript | ast.Call
    )
    return f"-{text}" if is_operand else f"-({text})"


def _doubtful_entry(series: Series, source: str) -> re.Match[str] | None:
    """The dict and the key, if the number is an entry that the record of a failed case may lack."""
    if not (series.path and (entry := re.fullmatch(r'(.+)\[("[^"]*")\]', series.text))):
        return None
    dicts = (node.keys for node in _nodes(source) if isinstance(node, ast.Dict))
    records = ({key.value for key in keys if isinstance(key, ast.Constant)} for keys in dicts)
    failures = (keys for keys in records if keys & _FAILURE_KEYS and "combined_score" not in keys)
    return entry if not series.complete or any(entry[2][1:-1] not in keys for keys in failures) else None


def _nodes(source: str) -> Iterator[ast.AST]:
    return ast.walk(parse(source) or ast.Module([], []))
