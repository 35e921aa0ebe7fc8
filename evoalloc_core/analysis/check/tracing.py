"""Running the seed with a probe at each site, and reading what the probes saw."""

import ast
import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from evoalloc_core.analysis.check import payoff
from evoalloc_core.analysis.check.reruns import Rerun, Reruns
from evoalloc_core.analysis.check.sites import Expression, Gap, Repeated, SiteFinder, StepSite, first_line
from evoalloc_core.evaluation.sandbox import probe
from evoalloc_core.programs import blocks
from evoalloc_core.programs.source import parse

LEAST_STEPS = 3
_NO_LINE = "(?!)()"


class Visit(NamedTuple):
    time: float
    numbers: Mapping[tuple[int, str], float]
    """By the expression's place among its site's, and the path inside its value."""


@dataclass(frozen=True)
class Series:
    """The values that one number took at one site."""

    code: Repeated
    site: StepSite
    expression: Expression
    path: str
    """Such as `["error"]`, where the expression is not itself the number."""
    values: tuple[float, ...]
    complete: bool
    """Whether the number was there at every visit."""
    passes: int
    entries: int
    """How many times the loop was begun."""
    first: float
    last: float
    """Seconds from the start of the call to the first visit, and to the last."""

    @property
    def text(self) -> str:
        whole = self.expression.text
        return (f"({whole})" if self.path and " " in whole and whole[-1] != "]" else whole) + self.path


@dataclass(frozen=True)
class Traced:
    rerun: Rerun
    series: Sequence[Series] = ()
    busiest: Repeated | None = None
    """The innermost loop, comprehension or map that was begun once and took most of the time."""
    unprobed: bool = False
    """Whether the seed ran only once every probe was taken out."""


def inserted(text: str, lines: Iterable[tuple[Gap, str]]) -> str:
    """The text with a line in each gap. Of those at one place, the most indented closes its block first."""
    own = blocks.split_lines(text if text.endswith("\n") else text + "\n")
    for gap, line in sorted(lines, key=lambda pair: (pair[0].after, -len(pair[0].indent)))[::-1]:
        own.insert(gap.after, f"{gap.indent}{line}\n")
    return "".join(own)


def trace(reruns: Reruns, settings: Mapping[str, Any]) -> Traced:
    """If the seed fails with the probes, they are taken out of the program, and then out of everything."""
    probes = _Probes()
    evolving = reruns.problem.files
    texts = {name: probes.add(name, text, evolves=name in evolving) for name, text in reruns.sources.items()}
    texts = {name: text for name, text in texts.items() if text != reruns.sources[name]}
    frozen = {name: text for name, text in texts.items() if name not in evolving}
    # A command's output is passed on only where a pattern is looked for in it.
    settings = {**settings, "progress": _NO_LINE if reruns.settings.command else None}
    attempts = [texts, frozen, {}]
    for attempt in (each for n, each in enumerate(attempts) if each not in attempts[:n]):
        if (rerun := reruns.run(attempt, settings)).result.status == "ok":
            return replace(probes.read(rerun), unprobed=bool(texts) and not attempt)
    return Traced(rerun)


class _Probes:
    def __init__(self) -> None:
        self._numbers: dict[object, int] = {}
        self._code: list[Repeated] = []
        source = Path(probe.__file__).read_text(encoding="utf-8")
        self._header = (
            f"_evoalloc = {{}}; exec({source!a}, _evoalloc); "
            "_evoalloc_done, _evoalloc_see = _evoalloc['done'], _evoalloc['see']"
        )

    def add(self, file: str, text: str, *, evolves: bool) -> str:
        """The text with probes, or as it is if it takes none."""
        if (tree := parse(text)) is None:
            return text
        with suppress(
            RecursionError, IndexError, ValueError
        ):  # too deep, or with unusual line ends or quotes
            found = list(SiteFinder(file, text, tree, evolves=evolves).find())
            if lines := [line for code in found for line in self._lines(code)]:
                body = tree.body[ast.get_docstring(tree) is not None :]
                first = next(each for each in body if getattr(each, "module", "") != "__future__")
                probed = inserted(text, [(Gap(file, first_line(first) - 1, ""), self._header), *lines])
                if parse(probed):
                    self._code += found
                    return probed
        return text

    def read(self, rerun: Rerun) -> Traced:
        visits = defaultdict[int, list[Visit]](list)
        for line in rerun.records.splitlines():
            with suppress(ValueError, TypeError):  # evaluated code can write there too
                number, time, found = json.loads(line)
                numbers = {(int(index), str(path)): float(value) for index, path, value in found}
                visits[number].append(Visit(time - rerun.began, numbers))
        series, busy, total = list[Series](), list[tuple[float, Repeated]](), rerun.result.seconds
        for code in self._code:
            begun, ended, passes = (visits[self._number(code, part)] for part in ("before", "after", "top"))
            for site in code.sites:
                series += _series(code, site, visits[self._number(code, site.gap)], len(passes), len(begun))
            if len(begun) == 1 and (code.top is None or len(passes) >= LEAST_STEPS):
                busy.append(((ended[0].time if ended else total) - max(0, begun[0].time), code))
        busy = [(took, code) for took, code in busy if not code.idle or took >= payoff.LEAST_IDLE_SECONDS]
        _, busiest = min((p for p in busy if p[0] > total / 2), key=lambda p: p[0], default=(0, None))
        return Traced(rerun, series, busiest)

    def _lines(self, code: Repeated) -> Iterator[tuple[Gap, str]]:
        marks = {"after": code.after, "before": code.before, "top": code.top}
        probes = [(gap, self._number(code, part), list[str]()) for part, gap in marks.items() if gap]
        for site in code.sites:
            probes.append((site.gap, self._number(code, site.gap), [e.text for e in site.expressions]))
        for gap, number, texts in probes:
            arguments = "".join(f", lambda: ({text})" for text in texts)
            yield gap, f"{number} in _evoalloc_done or _evoalloc_see({number}{arguments})"

    def _number(self, code: Repeated, part: Gap | str) -> int:
        return self._numbers.setdefault((code.file, code.line, code.name, part), len(self._numbers))


def _series(
    code: Repeated, site: StepSite, visits: Sequence[Visit], passes: int, entries: int
) -> Iterator[Series]:
    columns = defaultdict[tuple[int, str], list[float]](list)
    for visit in visits:
        for key, value in visit.numbers.items():
            columns[key].append(value)
    for (index, path), seen in columns.items():
        values, complete = tuple(filter(math.isfinite, seen)), len(seen) == len(visits)
        # Only an entry of a dict can be asked for where it may be missing.
        if len(values) >= LEAST_STEPS and (complete or path.endswith('"]')) and index < len(site.expressions):
            counts, times = (max(passes, len(visits)), entries), (visits[0].time, visits[-1].time)
            yield Series(code, site, site.expressions[index], path, values, complete, *counts, *times)
