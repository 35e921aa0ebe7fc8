"""The least change that gives an opaque evaluator steps. Each is tried on the seed before it is advised."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from evoalloc_core.analysis.check.leads import Reading, by_arithmetic, by_trend, leads
from evoalloc_core.analysis.check.lines import additions
from evoalloc_core.analysis.check.payoff import comes_late
from evoalloc_core.analysis.check.printed import Printed, printed_in
from evoalloc_core.analysis.check.reruns import Rerun, Reruns
from evoalloc_core.analysis.check.sites import Gap, Repeated
from evoalloc_core.analysis.check.tracing import LEAST_STEPS, Traced, inserted, trace
from evoalloc_core.base.direction import differ
from evoalloc_core.base.text import one_line
from evoalloc_core.evaluation.forkserver import MAX_STEPS
from evoalloc_core.evaluation.runner import UnitResult

MOST_RERUNS = 7
"""Two or three are usual: one with probes, perhaps one with a number changed, and one with the advice."""
SPREADS = 3
"""By how many times the gap between its repeats a noisy score must move for the move to count."""


@dataclass(frozen=True)
class AddedLine:
    file: str
    """In the problem's folder."""
    after_line: int
    text: str
    """With its indentation."""


@dataclass(frozen=True)
class Advice:
    edit: AddedLine | None
    settings: dict[str, Any]
    why: str
    steps: int
    """How many the seed took with the change."""


class Findings(NamedTuple):
    advice: Advice | None = None
    hint: str | None = None
    """If there is no advice, though there may be a way: what is known."""


class _Option(NamedTuple):
    reading: Reading
    why: str
    progress: str | None
    line: tuple[Gap, str] | None = None


class Adviser:
    def __init__(self, reruns: Reruns, scores: Sequence[float], sign: int, *, staged: bool) -> None:
        """`scores` are the seed's so far. If it is `staged`, `evaluate` is tried in place of the stages."""
        self._reruns, self._scores, self._sign = reruns, scores, sign
        self._base: dict[str, Any] = {"stages": 0} if staged else {}
        self._noise = SPREADS * (max(scores) - min(scores))
        self._lacks_kit = False

    def find(self) -> Findings:
        traced = trace(self._reruns, self._base)
        if traced.rerun.result.status != "ok":
            return Findings(
                hint=None if self._base else "The seed failed when it was run again to find a loop."
            )
        tried = list[tuple[object, ...]]()
        for option in self._options(traced):
            if self._reruns.made >= MOST_RERUNS:
                break
            if (option.progress, option.line) not in tried and (advice := self._try(option)):
                return Findings(advice)
            tried.append((option.progress, option.line))
        return Findings(hint=None if self._base else _hint(traced))

    def _options(self, traced: Traced) -> Iterator[_Option]:
        """What is printed already comes before a line to add, as far as the evidence is as good."""
        printed, score = printed_in(traced.rerun.output), traced.rerun.result.score or 0.0
        for drop in (0, 1):  # the last line may be a total
            for each in printed:
                values = each.values[: len(each.values) - drop]
                if len(values) >= LEAST_STEPS:
                    yield from _as_printed(each, by_arithmetic(values, score, self._sign, 0, each.rounding))
        for lead in leads(traced, self._sign, self._nudge):
            series, code = lead.series, lead.series.code
            for each in printed:
                yield from _as_printed(each, lead.reading if each.shows(series.values) else None)
            text = (lead.total or lead).series.text
            why = f"The time goes to {_place(code)}, and {lead.reading.why.replace('{}', f'`{text}`')}"
            for gap, line, reading, progress in additions(lead, self._reruns.sources[code.file], self._sign):
                if bool(progress) == self._lacks_kit:
                    yield _Option(reading, why, progress, (gap, line))
        for each in printed:
            yield from _as_printed(each, by_trend(each.values, each.label, self._sign))

    def _try(self, option: _Option) -> Advice | None:
        own = self._reruns.settings
        wanted = {**self._base, "progress": option.progress, "steps": option.reading.kind}
        wanted |= {"aggregate": option.reading.aggregate} if option.reading.aggregate != "mean" else {}
        changes = {name: value for name, value in wanted.items() if getattr(own, name) != value}
        rerun = self._run(option.line, changes)
        self._lacks_kit |= "No module named 'evoalloc'" in rerun.result.feedback + rerun.output
        if not self._works(rerun.result):
            return None
        gap, line = option.line or (None, "")
        edit = AddedLine(gap.file, gap.after, gap.indent + line) if gap else None
        settings = {f"evaluation.{name}": value for name, value in changes.items()}
        return Advice(edit, settings, option.why, len(rerun.result.steps))

    def _works(self, result: UnitResult) -> bool:
        if result.score is None or not LEAST_STEPS <= len(result.steps) < MAX_STEPS:
            return False
        return (self._noise > 0 or not self._moved(result)) and not comes_late(
            result.steps[0][1], result.seconds
        )

    def _nudge(self, gap: Gap, line: str) -> int:
        spare = self._reruns.made < MOST_RERUNS - 1
        return self._moved(self._run((gap, line), self._base).result) if spare else 0

    def _moved(self, result: UnitResult) -> int:
        before, after = self._scores[0], result.score
        if after is None or not differ(before, after) or abs(after - before) <= self._noise:
            return 0
        return 1 if after > before else -1

    def _run(self, line: tuple[Gap, str] | None, settings: Mapping[str, Any]) -> Rerun:
        texts = {line[0].file: inserted(self._reruns.sources[line[0].file], [line])} if line else {}
        return self._reruns.run(texts, settings)


def _as_printed(printed: Printed, reading: Reading | None) -> Iterator[_Option]:
    """A pattern cannot turn a number round."""
    if reading and reading.sign > 0:
        why = f"The evaluator prints lines such as `{one_line(printed.example, 60)}`, and "
        name = f"what follows `{printed.label.strip()}`" if printed.label else "the number in them"
        yield _Option(reading, why + reading.why.replace("{}", name), printed.pattern)


def _place(code: Repeated) -> str:
    what = code.name if code.name.endswith("()") else f"the {code.name}"
    return f"{what} at line {code.line} of {code.file}"


def _hint(traced: Traced) -> str | None:
    if (code := traced.busiest) is None:
        return None
    line = "from evoalloc.kit import report; report(SCORE)"
    if code.name != "loop":
        return (
            f"The time goes to {_place(code)}, where no line can be added. Write it as a `for` loop that "
            "keeps each case's score, and check again."
        )
    return (
        f"The time goes to {_place(code)}, but none of its numbers could be tied to the score. If each pass "
        f"scores a case or ends an epoch, end the pass with `{line}`."
    )
