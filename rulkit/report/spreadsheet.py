"""CSV files that are safe to open in a spreadsheet."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import polars as pl

from rulkit.files import replacing

Part = Mapping[str, Sequence[Any]]
"""Some rows, as the cells of each column."""


def guarded(text: str) -> str:
    """Keep a name from running as a formula, or failing to encode.

    >>> print(guarded("=1+1"), guarded("pump"))
    '=1+1 pump
    """
    text = text.encode(errors="backslashreplace").decode()
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def _cell(value: Any) -> str | None:
    if value is None or value != value:
        return None
    return _quoted(value) if isinstance(value, str) else str(value)


@lru_cache(maxsize=1024)  # A column repeats its texts.
def _quoted(value: str) -> str:
    # Polars would leave a semicolon unquoted, at which some spreadsheets start a new cell.
    text = guarded(value)
    return '"' + text.replace('"', '""') + '"' if set(text) & set(',;"\r\n') else text


def _series(column: Sequence[Any]) -> pl.Series:
    """Numbers go to Polars as they are, which writes them far faster than Python."""
    if set(map(type, column)) <= {float, type(None)}:
        return pl.Series(column, dtype=pl.Float64).fill_nan(None)
    return pl.Series(list(map(_cell, column)), dtype=pl.String)


def write_rows(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Write the union of the rows' keys. None, NaN and an absent key are empty cells."""
    header = dict.fromkeys(key for row in rows for key in row)
    write_columns(path, [{key: [row.get(key) for row in rows] for key in header}])


def write_columns(path: Path, parts: Iterable[Part]) -> None:
    """Write parts that have the same columns, one below the other."""
    with column_writer(path) as write:
        for part in parts:
            write(part)


@contextmanager
def column_writer(path: Path) -> Iterator[Callable[[Part], None]]:
    """Yield a function that appends a part. The file gets its name when the block finishes."""

    def write(part: Part) -> None:
        frame = pl.DataFrame({_cell(name): _series(cells) for name, cells in part.items()})
        frame.write_csv(file, include_header=not file.tell(), quote_style="never")

    with replacing(path) as scratch, scratch.open("wb") as file:
        yield write
