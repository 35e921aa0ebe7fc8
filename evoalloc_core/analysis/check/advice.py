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
from evoalloc_core.evaluation.plan import Plan
from evoalloc_core.evaluation.runner import UnitResult

MOST_RERUNS = 7
"""Two or three are usual: one with probes, perhaps one with a number changed, and one with the advice."""
SPREADS, LEAST_MOVE = 3, 0.05
"""For a move of a noisy score to count: so many times the gap between its repeats, and this share of it."""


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
    def __init__(self, reruns: Reruns, scores: Sequence[float], plan: Plan, *, noisy: bool) -> None:
        """`scores` are the seed's so far. If there are stages, `evaluate` is tried in their place."""
        self._reruns, self._scores, self._sign = reruns, scores, plan.sign
        self._base: dict[str, Any] = {"stages": 0} if plan.has_stages else {}
        self._noisy = noisy
        self._noise = noisy * max(SPREADS * (max(scores) - min(scores)), LEAST_MOVE * abs(scores[0]))
        self._lacks_kit = False

    def find(self) -> Findings:
        traced = trace(self._reruns, self._base)
        if self._base and (traced.rerun.result.score is None or self._moved(traced.rerun.result)):
            return Findings()  # `evaluate` is no substitute for the stages
        if traced.rerun.result.score is None:
            return Findings(hint="The seed failed when it was run again, so no loop was looked for.")
        if len(traced.rerun.result.steps) >= LEAST_STEPS:
            return Findings(self._as_it_is(traced.rerun.result))
        tried = list[tuple[object, ...]]()
        for option in self._options(traced):
            if self._reruns.made >= MOST_RERUNS:
                break
            if (option.progress, option.line) not in tried and (advice := self._try(option)):
                return Findings(advice)
            tried.append((option.progress, option.line))
        return Findings(hint=None if self._base else _hint(traced))

    def _as_it_is(self, result: UnitResult) -> Advice:
        """It reports steps already, which its stages or a pattern that matches nothing keep from use."""
        changes = self._base or {"progress": None}
        settings = {f"evaluation.{name}": value for name, value in changes.items()}
        return Advice(None, settings, "The evaluator reports steps already", len(result.steps))

    def _options(self, traced: Traced) -> Iterator[_Option]:
        """What is printed already comes before a line to add, as far as the evidence is as good."""
        printed, score = printed_in(traced.rerun.output), traced.rerun.result.score or 0.0
        for each in sorted(printed, key=lambda each: each.ends_oddly):
            yield from _as_printed(each, self._by_arithmetic(each, score))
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

    def _by_arithmetic(self, printed: Printed, score: float) -> Reading | None:
        """A last line that gives the score does not make a curve of the lines before it."""
        whole = by_arithmetic(printed.values, score, self._sign, 0, printed.rounding)
        if not printed.ends_oddly or len(printed.values) <= LEAST_STEPS:
            return whole
        but_last = by_arithmetic(printed.values[:-1], score, self._sign, 0, printed.rounding)
        return but_last or (whole if whole and whole.kind == "cases" and whole.aggregate == "mean" else None)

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
        return (self._noisy or not self._moved(result)) and not comes_late(result.steps[0][1], result.seconds)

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
    line = "from evoalloc.kit import report; report(SCORE)"
    if traced.unprobed:
        return (
            f"The evaluator's loops could not be watched. If one scores cases, end each pass with `{line}`."
        )
    if (code := traced.busiest) is None:
        return None
    if code.name != "loop":
        return (
            f"The time goes to {_place(code)}, where no line can be added. Write it as a `for` loop that "
            "keeps each case's score, and check again."
        )
    return (
        f"The time goes to {_place(code)}, but none of its numbers could be tied to the score. If each pass "
        f"scores a case or ends an epoch, end the pass with `{line}`."
    )
