"""Choosing, among the numbers in the seed's loops, those that could be steps, the best supported first."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from evoalloc_core.analysis.check import payoff
from evoalloc_core.analysis.check.relations import (
    better_by_name,
    counts_up,
    is_monotone,
    is_regular,
    relate,
    trend,
)
from evoalloc_core.analysis.check.sites import Gap
from evoalloc_core.analysis.check.tracing import Series, Traced
from evoalloc_core.evaluation.runner import UnitResult
from evoalloc_core.evaluation.sandbox.probe import MOST_VISITS
from evoalloc_core.settings.evaluation import StepKind

FEW, MANY = 6, 500
"""With a number of steps in between, a race has room, and reporting costs little."""
MOST_NUDGES = 3
_SCALES = re.compile(
    r"\b(n|num\w*|\w*count|\w*size|\w*weights?|\w*time\w*|elapsed|max_\w+|\w*(base|ref|opt)\w*)\b"
)
"""Names of what a score is usually divided by, or what the program has little say in."""

Nudge = Callable[[Gap, str], int]
"""Which way the seed's score moves with a line in a gap: 1, -1, or 0 if it does not plainly move."""


class Reading(NamedTuple):
    """How some numbers are to be taken as steps."""

    sign: int
    """1 if the score rises with them."""
    kind: StepKind
    why: str
    """The evidence, with `{}` for the numbers."""
    aggregate: str = "mean"


@dataclass(frozen=True)
class Lead:
    series: Series
    reading: Reading
    total: "Lead | None" = None
    """The running total that the values add up to, if that is how they were found."""


def by_arithmetic(
    values: Sequence[float], score: float, sign: int, passes: int = 0, rounding: float = 0.0
) -> Reading | None:
    """`sign` is the objective's direction."""
    if (relation := relate(values, score, passes, rounding)) is None:
        return None
    summary, why = relation.summary, f"the seed's score is {relation.words}"
    if relation.sign < 0:  # the steps are their negatives
        summary = {"min": "max", "max": "min", "geomean": "mean"}.get(summary, summary)
    best_so_far = summary == ("max" if sign > 0 else "min") and trend(values)
    if summary == "last" or best_so_far:
        return Reading(relation.sign, "curve", why)
    return Reading(relation.sign, "cases", why, "mean" if summary == "sum" else summary)


def by_trend(values: Sequence[float], name: str, sign: int) -> Reading | None:
    """A loss that falls, or an accuracy that rises, is a curve, though the score is measured afterwards."""
    if is_regular(values) or not (better := better_by_name(name)) or trend(values) != better:
        return None
    why = f"{{}} {'rises' if better > 0 else 'falls'} as the seed goes on, but is not itself the score"
    return Reading(better * sign, "curve", why)


def leads(traced: Traced, sign: int, nudge: Nudge) -> Iterator[Lead]:
    """By arithmetic; then by changing a number and running again; then by trend; then by name."""
    result = traced.rerun.result
    usable = [series for series in traced.series if _pays(series, result.seconds)]

    def ranked(read: Callable[[Series], Reading | None]) -> list[Lead]:
        found = (_lead(series, reading, usable) for series in usable if (reading := read(series)))
        return sorted(filter(None, found), key=_rank)

    yield from ranked(lambda s: by_arithmetic(s.values, result.score or 0.0, sign, s.passes))
    for series in _worth_nudging(usable, result):
        line, way = _nudge(series)
        moved = nudge(series.site.gap, line) * way
        reading = Reading(moved, _kind(series), "the seed's score changed when {} was changed")
        if moved and (lead := _lead(series, reading, usable)):
            yield lead
    yield from ranked(lambda s: by_trend(s.values, s.text, sign) if _runs_on(s) else None)
    yield from ranked(lambda series: _by_metric(series, result, sign))


def _pays(series: Series, total: float) -> bool:
    """A loop that only adds up results must show that the time goes by between its passes."""
    lasts = series.last - series.first >= max(payoff.LEAST_IDLE_SECONDS, total / 3)
    return (lasts or not series.code.idle) and not payoff.comes_late(series.first, total)


def _runs_on(series: Series) -> bool:
    """Whether the values are one sequence, and not several end to end."""
    grows = series.expression.role == "total" and is_monotone(series.values)
    return (series.entries <= 1 or grows) and len(series.values) < MOST_VISITS


def _lead(series: Series, reading: Reading, others: Sequence[Series]) -> Lead | None:
    """Cases must be written afresh in each pass. In place of a running total, what is added to it."""
    expression = series.expression
    if reading.kind == "cases":
        fits = expression.fresh and expression.role != "total" and 2 * len(series.values) >= series.passes
        return Lead(series, reading) if fits else None
    if expression.role == "total":
        added = [b - a for a, b in pairwise([0.0, *series.values])]
        terms = (each for each in others if each.site is series.site and each.expression.fresh)
        for term in sorted(terms, key=lambda each: {"term": 0, "test": 1}.get(each.expression.role, 2)):
            told = term.expression.role == "term" or not is_regular(added)
            if told and term is not series and (way := _proportion(term.values, added)):
                return Lead(
                    term, reading._replace(sign=reading.sign * way, kind="cases"), Lead(series, reading)
                )
    return Lead(series, reading)


def _proportion(values: Sequence[float], added: Sequence[float]) -> int:
    """1 if what was added is the values, and -1 if it is their negatives or their opposites in truth."""
    forms: list[tuple[int, Callable[[float], float]]] = [
        (1, float),
        (-1, lambda x: -x),
        (-1, lambda x: 1 - x),
    ]
    slack = 1e-6 * max(map(abs, added))
    for way, form in forms if len(values) == len(added) else ():
        if all(math.isclose(form(a), b, abs_tol=slack) for a, b in zip(values, added, strict=True)):
            return way
    return 0


def _rank(lead: Lead) -> tuple[object, ...]:
    series = lead.series
    return (
        *_fitness(series),
        not re.search("val|test|dev", series.text),
        lead.reading.kind != "cases" or lead.reading.aggregate != "mean",
        series.code.name != "loop",
        -len(series.values),
        not (lead.total or series.expression.kept),
        len(series.text),
    )


def _fitness(series: Series) -> tuple[bool, ...]:
    steps = len(series.values)
    return steps >= MOST_VISITS, steps < FEW, steps > MANY, series.site.skippable


def _kind(series: Series) -> StepKind:
    listed = series.expression.role == "item" or series.code.name != "loop"
    per_case = listed and series.expression.role != "total"
    return "cases" if per_case and not (series.code.in_rounds and trend(series.values)) else "curve"


def _worth_nudging(usable: Sequence[Series], result: UnitResult) -> list[Series]:
    def promise(series: Series) -> tuple[object, ...]:
        doubts = (
            bool(_SCALES.search(series.text)),
            series.code.name != "loop",
            _metric(series, result) is None,
        )
        return *doubts, not better_by_name(series.text), *_fitness(series), -len(series.values)

    distinct: dict[tuple[str, str], Series] = {}
    for series in sorted(filter(_could_count, usable), key=promise):
        distinct.setdefault((series.code.file, series.text), series)
    return list(distinct.values())[:MOST_NUDGES]


def _could_count(series: Series) -> bool:
    """A model's weight moves the score too. So what carries over must be a plain sum, or named as a score."""
    expression, named = series.expression, better_by_name(series.text)
    if not (expression.kept and series.complete and re.fullmatch(r"\w+(\.\w+|\[[^:]+\])*", series.text)):
        return False
    if _kind(series) == "cases":
        return not counts_up(series.values)  # an index or a random seed, which goes into the case
    is_sum = expression.role == "total" and not series.code.in_rounds and not is_regular(series.values)
    return bool(named or is_sum) and _runs_on(series)


def _nudge(series: Series) -> tuple[str, int]:
    """A line that lowers the number, or raises one that is always 0, and which it does."""
    text, way = series.text, -1 if any(series.values) else 1
    value = f"float({text}) - abs(float({text})) / 2" if way < 0 else f"float({text}) + 0.5"
    if part := re.fullmatch(r"(.+)\[(\d+)\]", text):  # it may be in a tuple
        whole, index = part[1], int(part[2])
        return f"{whole} = type({whole})((*{whole}[:{index}], {value}, *{whole}[{index + 1}:]))", way
    return f"{text} = {value}", way


def _metric(series: Series, result: UnitResult) -> str | None:
    """The name of another number in the result that is the mean or the sum of the values."""
    total = sum(series.values)
    summaries = () if is_regular(series.values) else (total / len(series.values), total)
    numbers = {name: value for name, value in result.metrics.items() if isinstance(value, int | float)}
    return next((n for n, value in numbers.items() if any(math.isclose(value, s) for s in summaries)), None)


def _by_metric(series: Series, result: UnitResult, sign: int) -> Reading | None:
    if (name := _metric(series, result)) is None or not (better := better_by_name(name)):
        return None
    way = "higher" if better > 0 else "lower"
    why = f"{{}} makes up the metric `{name}`, which by its name is better when {way}"
    return Reading(better * sign, "cases", why)
