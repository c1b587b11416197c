"""The results with which ``train``, ``score`` and ``report`` end."""

from rulkit.report import tables
from rulkit.report.results import Results
from rulkit.report.terminal import print_table
from rulkit.report.wording import printable

MOST_COLUMNS = 4
"""So many measures fit into 80 characters, with their spreads."""


def print_means(results: Results) -> None:
    """Print a row per method. The best is starred."""
    table = tables.means(results, results.measures)

    def cell(row: int, column: int) -> str:
        text = table.rows[row][column]
        if (row, column) in table.bold:
            return f"{text}*"
        return text if text.endswith(tables.TIED) else f"{text} "

    print(printable(table.title))
    for first in range(1, len(table.header), MOST_COLUMNS):
        columns = range(len(table.header))[first : first + MOST_COLUMNS]
        rows = [
            [cells[0], *(cell(row, column) for column in columns)]
            for row, cells in enumerate(table.rows)
            if any(cells[column] for column in columns)
        ]
        print_table("", ["Method", *(table.header[column] for column in columns)], rows, left=1)
    for text in tables.legend(results, results.measures, "*"), *results.notes:
        print(printable(text))
