"""CSV files that are safe to open in a spreadsheet."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from rulkit.files import replacing


def _text(value: str) -> str:
    if value.startswith(("=", "+", "-", "@", "\t", "\r")):
        value = f"'{value}"  # A bearing's name must not run as a formula.
    if any(char in value for char in ',;"\r\n'):
        value = '"' + value.replace('"', '""') + '"'
    return value


def _cells(column: Sequence[Any]) -> list[str]:
    """A column repeats its texts, so this is faster than the csv module, which goes by rows."""
    text = cache(_text)
    return [
        "" if v is None or v != v else text(v) if isinstance(v, str) else str(v) for v in column
    ]


def write_rows(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Write the union of the rows' keys. None, NaN and an absent key are empty cells."""
    header = dict.fromkeys(key for row in rows for key in row)
    write_columns(path, [{key: [row.get(key) for row in rows] for key in header}])


def write_columns(path: Path, parts: Sequence[Mapping[str, Sequence[Any]]]) -> None:
    """Write parts that have the same columns, one below the other."""
    with (
        replacing(path) as scratch,
        scratch.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        file.write(",".join(map(_text, parts[0])) + "\n")
        for part in parts:
            rows = zip(*map(_cells, part.values()), strict=True)
            file.write("\n".join([*map(",".join, rows), ""]))
