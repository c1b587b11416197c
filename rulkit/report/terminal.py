"""Printing text and tables in the terminal."""

import io
import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from rulkit.report.wording import printable


def print_lines(*lines: str) -> None:
    """Print lines that may hold users' names."""
    for line in lines:
        print(printable(line), flush=True)


def print_table(
    title: str, header: Sequence[str], rows: Iterable[Sequence[str]], left: int
) -> None:
    """Print text as it is, never as markup. The first ``left`` columns hold words, and may wrap."""
    lines = [list(map(printable, row)) for row in rows]
    table = Table(
        title=title,
        title_justify="left",
        min_width=len(title),
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        show_edge=False,
        collapse_padding=True,
    )
    for name in header[:left]:
        table.add_column(name, overflow="fold")
    for index, name in enumerate(header[left:], left):
        width = max(map(len, [*name.split(), *(line[index] for line in lines)]))
        table.add_column(name, justify="right", width=width, overflow="fold")
    for line in lines:
        table.add_row(*line)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Not every terminal can show R² or a name.
        sys.stdout.reconfigure(errors="replace")
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200
    console.print(table, "")
