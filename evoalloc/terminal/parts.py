"""What several commands print alike: lines, tables, and the words for the allocator's decisions."""

import math
from collections.abc import Container, Iterable, Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from evoalloc_core.base.text import plain


def figures_table(*headers: str, left: Container[int] = (0,)) -> Table:
    """Numbers to the right. A cell that does not fit is folded, never cut."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0), pad_edge=False)
    for n, header in enumerate(headers):
        table.add_column(header, justify="left" if n in left else "right", overflow="fold")
    return table


_STEPS = {
    "FULL_EVAL": "full",
    "PARTIAL_EVAL": "partial",
    "DISCARD": "discarded",
    "CONTINUE_TO_FULL": "full",
    "STOP": "stopped",
}


def path_name(path: Sequence[str]) -> str:
    """A candidate's decisions in words, such as `partial then full`. Repeated ones are named once."""
    return " then ".join(dict.fromkeys(_STEPS.get(action, action) for action in path)) or "undecided"


def tally(counts: Mapping[str, int]) -> str:
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    return ", ".join(f"{n:,} {path}" for path, n in ranked)


def say(console: Console, line: str, style: str = "") -> None:
    """Print a line that is never wrapped, so that it can be copied."""
    console.print(Text(plain(line), style), soft_wrap=True)


def facts_table(facts: Iterable[tuple[str, str, str]]) -> Table:
    """A row for each label, text and style."""
    grid = Table.grid(Column(style="bold", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for label, text, style in facts:
        grid.add_row(label, Text(plain(text), style))
    return grid


def saving_in_words(arm: str, reference: str, saved: float) -> str:
    goal = f"the mean final score of {reference}"
    work = f"{abs(saved):.0%} {'less' if saved >= 0 else 'more'} work"
    return f"{arm} never reached {goal}" if math.isinf(saved) else f"{arm} reached {goal} with {work}"
