"""The report's search tree and each candidate's details, shortened to fit the file."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from evoalloc.report.packing import pack
from evoalloc_core.base.direction import sign_of
from evoalloc_core.base.text import plain
from evoalloc_core.programs.bundle import for_reading
from evoalloc_core.programs.diffs import Matcher

Record = dict[str, Any]
LineChange = tuple[int, int, list[str]]
"""The parent's lines from one index up to another, and the lines that replace them."""

CANDIDATES = """
    SELECT candidate_id, l.generation, l.parent_id, l.operator, l.description, l.screen, l.outcome, l.score,
        l.leads_to_best, c.code, c.model, c.screen_detail, e.cause, e.work,
        e.partial_score, e.partial_reference, e.feedback, e.metrics, d.steps
    FROM lineage l JOIN candidates c USING (candidate_id) LEFT JOIN episodes e USING (candidate_id)
    LEFT JOIN (
        SELECT candidate_id, list((action, strategy_id, reason) ORDER BY step) AS steps
        FROM decisions WHERE NOT shadow GROUP BY candidate_id
    ) d USING (candidate_id)
    ORDER BY l.generation, c.slot
"""

PACKED_BYTES = 8_000_000
"""With Plotly's 5 MB and the lists, a file stays under 15 MB."""
_UNPACKED_CHARACTERS = 20_000_000
"""For each kind of text. The browser must hold it all, however well it compresses."""
_LONGEST = 20_000
_FEATURED = 20
_FEATURED_CHARACTERS = 2_000_000
"""Up to so many seeds, and as many of the best's line, are kept whole, if they fit in this."""
_FACTS = (
    *("candidate_id", "generation", "operator", "model", "screen", "outcome", "score", "leads_to_best"),
    *("cause", "work", "partial_score", "partial_reference"),
)
_TEXTS = ("description", "screen_detail", "feedback", "metrics")


@dataclass(frozen=True)
class Tree:
    size: int
    packed: str
    limit: int | None
    """The characters to which texts were cut, if any was."""


def pack_tree(rows: Sequence[Record], best_id: str | None, direction: str) -> Tree:
    """Programs are kept as edits of their parents. Texts are cut further until all fits."""
    places = {row["candidate_id"]: n for n, row in enumerate(rows)}
    parents = [places.get(row["parent_id"]) for row in rows]
    line = [n for n, row in enumerate(rows) if row["leads_to_best"]]
    longest = max((len(row["code"] or "") for row in rows), default=0)
    most = max(1, min(_FEATURED, _FEATURED_CHARACTERS // (longest or 1)))
    featured = {*line[-most:], *[n for n, parent in enumerate(parents) if parent is None][:most]}
    nodes = [
        {key: row[key] for key in _FACTS} | {"parent": parent, "y": y, "rank": rank}
        for row, parent, y, rank in zip(
            rows, parents, _heights(parents), _ranks(rows, direction), strict=True
        )
    ]
    edits = [
        _edits(_lines(None if parent is None else rows[parent]["code"]), _lines(row["code"]))
        for row, parent in zip(rows, parents, strict=True)
    ]
    limit = min(_LONGEST, _UNPACKED_CHARACTERS // (len(rows) or 1))
    while True:
        details = [
            _details(row, edits[n], _LONGEST if n in featured else limit, whole=n in featured)
            for n, row in enumerate(rows)
        ]
        packed = pack({"nodes": nodes, "details": details, "best": places.get(best_id)})
        if len(packed) <= PACKED_BYTES or not limit:
            return Tree(len(rows), packed, limit if any(each["cut"] for each in details) else None)
        limit = int(limit * min(0.7, PACKED_BYTES / len(packed)))


def _details(row: Record, edits: list[LineChange], limit: int, *, whole: bool) -> Record:
    has_code = row["code"] is not None
    cut = not whole and sum(len(line) + 1 for *_, lines in edits for line in lines) > limit

    def shown(text: str | None) -> str:
        nonlocal cut
        if text is None or len(text) <= limit:
            return plain(text or "")
        cut = True
        # Both ends, since a traceback ends with the error.
        return plain(f"{text[: limit // 2]} […] {text[len(text) - limit // 2 :]}")

    return {
        "has_code": has_code,
        "lines": _escaped(_lines(row["code"])) if whole and has_code else None,
        "edits": None if cut or not has_code else [(*span, _escaped(lines)) for *span, lines in edits],
        **{key: shown(row[key]) for key in _TEXTS},
        "steps": [(action, strategy, shown(reason)) for action, strategy, reason in row["steps"] or ()],
        "cut": cut,
    }


def _lines(code: str | None) -> list[str]:
    return for_reading(code).replace("\r\n", "\n").removesuffix("\n").split("\n") if code else []


def _escaped(lines: list[str]) -> list[str]:
    return [plain(line) for line in lines]


def _edits(old: list[str], new: list[str]) -> list[LineChange]:
    """Only what lies between the first and the last change is matched: a program may be a repository."""
    head = _shared(old, new)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    steps = Matcher(old, new).get_opcodes()
    return [(head + start, head + end, new[a:b]) for tag, start, end, a, b in steps if tag != "equal"]


def _shared(old: list[str], new: list[str]) -> int:
    """How many lines both begin with."""
    return sum(takewhile(bool, map(str.__eq__, old, new)))


def _heights(parents: Sequence[int | None]) -> list[float]:
    """Each leaf gets a row of its own, and a parent the middle of its descendants' rows."""
    leaves = [0] * len(parents)
    for n, parent in reversed(list(enumerate(parents))):
        leaves[n] = leaves[n] or 1
        if parent is not None:
            leaves[parent] += leaves[n]
    next_row: dict[int | None, int] = defaultdict(int)
    heights = []
    for n, parent in enumerate(parents):
        next_row[n] = next_row[parent]
        next_row[parent] += leaves[n]
        heights.append(next_row[n] + leaves[n] / 2)
    return heights


def _ranks(rows: Sequence[Record], direction: str) -> list[float | None]:
    """From 0 for the worst score to 1 for the best, so that an outlier does not wash out the colours."""
    sign = sign_of(direction)
    scores = [None if row["score"] is None else sign * row["score"] for row in rows]
    ordered = sorted({score for score in scores if score is not None})
    return [None if s is None else round((bisect_left(ordered, s) + 1) / len(ordered), 3) for s in scores]
