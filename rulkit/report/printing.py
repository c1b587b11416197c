"""The results with which ``train``, ``score`` and ``report`` end."""

from rulkit.report import tables
from rulkit.report.results import Results
from rulkit.report.terminal import Cell, print_table
from rulkit.report.wording import printable

MOST_COLUMNS = 5
"""So many measures fit into 80 characters."""


def print_means(results: Results) -> None:
    """Print a row per method. The best is starred, and a spread goes below its mean."""
    table = tables.means(results, results.measures)

    def cell(row: int, column: int) -> tuple[str, ...]:
        text = table.rows[row][column]
        mark = "*" if (row, column) in table.bold else tables.TIED if tables.TIED in text else " "
        mean, _, spread = text.removesuffix(tables.TIED).partition(" ± ")
        return mean + mark, f"± {spread} " if spread else ""

    print(printable(table.title))
    for first in range(1, len(table.header), MOST_COLUMNS):
        columns = range(len(table.header))[first : first + MOST_COLUMNS]
        rows: list[list[Cell]] = [
            [cells[0], *(cell(row, column) for column in columns)]
            for row, cells in enumerate(table.rows)
            if any(cells[column] for column in columns)
        ]
        print_table("", ["Method", *(table.header[column] for column in columns)], rows, left=1)
    for text in tables.legend(results, results.measures, "*"), *results.notes:
        print(printable(text))
