"""The look of the tables that sum up comparisons and replays."""

from collections.abc import Container

from rich import box
from rich.table import Table


def figures_table(*headers: str, left: Container[int] = (0,)) -> Table:
    """Numbers to the right. A cell that does not fit is folded, never cut."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0), pad_edge=False)
    for n, header in enumerate(headers):
        table.add_column(header, justify="left" if n in left else "right", overflow="fold")
    return table
