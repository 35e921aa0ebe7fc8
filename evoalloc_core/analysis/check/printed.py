"""The numbers that an evaluator prints again and again, each with a pattern for `evaluation.progress`."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal

from evoalloc_core.analysis.check.tracing import LEAST_STEPS

MOST_PATTERNS = 200
_LONGEST_LINE = 300
_NUMBER = r"[-+]?\d+(?:\.\d+)?(?:[eE][-+]?\d{1,3})?"
_DIGITS = r"[-+.\deE]+"
_GROUPS = (r"(\S+)", f"({_DIGITS})")


@dataclass(frozen=True)
class Printed:
    pattern: str
    label: str
    """The word before the number."""
    example: str
    values: tuple[float, ...]
    rounding: float
    """How far each value may be from the number that was printed."""
    ends_oddly: bool
    """Whether the last line is unlike the one before, as a total would be."""

    def shows(self, values: Sequence[float]) -> bool:
        """Whether these are the values, perhaps as percentages, and perhaps before one more line."""
        return len(self.values) - len(values) in (0, 1) and any(
            all(
                math.isclose(scale * value, shown, rel_tol=1e-6, abs_tol=1.01 * self.rounding)
                for value, shown in zip(values, self.values, strict=False)
            )
            for scale in (1, 100)
        )


def printed_in(output: str) -> list[Printed]:
    """One for each sequence of numbers, by its label if it has one. Those with the fewest lines are first."""
    lines = re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", output).splitlines()
    starts = Counter(pair for line in lines for pair in _starts(line[:_LONGEST_LINE]))
    often = [pair for pair, count in starts.most_common(MOST_PATTERNS) if count >= LEAST_STEPS]
    found: dict[tuple[float, ...], Printed] = {}
    for start, label in sorted(often, key=lambda pair: (not pair[1], len(pair[0]))):
        if printed := next(filter(None, (_read(start + group, label, lines) for group in _GROUPS)), None):
            found.setdefault(printed.values, printed)
    return sorted(found.values(), key=lambda printed: len(printed.values))


def _starts(line: str) -> Iterator[tuple[str, str]]:
    """For each number in the line, patterns for what comes before it, and its label."""
    for number in re.finditer(rf"(?<![\w.]){_NUMBER}", line):
        before = line[: number.start()]
        labels = [re.search(rf"\b(?:[A-Za-z]\w*\W+){{{words}}}$", before) for words in (1, 2)]
        label = labels[0][0] if labels[0] else ""
        yield "^" + _general(before), label
        for found in filter(None, labels):
            yield r"\b" + _general(found[0]), label
            if head := re.match(r"\W*[A-Za-z]+", before[: found.start()]):
                yield f"^{_general(head[0])}.*{_general(found[0])}", label
        if not before[-1:].strip():
            yield rf"^\s*(?:\S+\s+){{{len(before.split())}}}", ""
        if not label and (mark := re.search(r"[^\w\s]+\s*$", before)):
            yield _general(mark[0]), label


def _general(text: str) -> str:
    """A pattern for such text with any numbers. It has no space, which YAML could take for syntax."""
    parts = re.split(r"((?<![A-Za-z])[-+]?\d[-+.\deE]*|\s+)", text.rstrip())
    return "".join(
        re.sub(r"([^\w=:,/])", r"\\\1", part) if n % 2 == 0 else r"\s+" if part.isspace() else _DIGITS
        for n, part in enumerate(parts)
    ) + (r"\s*" if text[-1:].isspace() else "")


def _read(pattern: str, label: str, lines: Sequence[str]) -> Printed | None:
    found = [match for match in map(re.compile(pattern).search, lines) if match]
    texts = [match[1].rstrip(".,;%") for match in found]
    if len(texts) < LEAST_STEPS or not all(re.fullmatch(_NUMBER, text) for text in texts):
        return None
    places = min(int(Decimal(text).as_tuple().exponent) for text in texts)
    rounding = 0.5 * 10.0**places if places < 0 else 0.0
    shapes = {re.sub(r"\s+", "", re.sub(rf"{_NUMBER}|\w+", "w", match.string)) for match in found[-2:]}
    return Printed(
        pattern, label, found[0].string.strip(), tuple(map(float, texts)), rounding, len(shapes) > 1
    )
