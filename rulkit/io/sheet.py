"""A table with named columns, from delimited text, a workbook or a Parquet file."""

import io
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rulkit.core.names import key, tidy
from rulkit.errors import InputError
from rulkit.io.cells import NUMBER, decimal_mark, plain_number, to_numbers
from rulkit.io.disk import NoRows, read_bytes
from rulkit.io.header import Header, find_header, usual_kinds
from rulkit.io.text import TextLayout, filled_rows, find_layout, read_cells, to_utf8

if TYPE_CHECKING:
    import polars as pl

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".asc", "")
EXCEL_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")
MAX_TABLE_BYTES = 1 << 30
_WORKBOOK_STARTS = (b"PK\3\4", b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True)
class Sheet:
    """A table's filled rows. Columns are addressed by their position, from 0."""

    path: Path
    header: Header
    frame: "pl.DataFrame"
    """Text is trimmed, and an empty cell is null. Workbooks and Parquet files keep their types."""
    lines: np.ndarray
    """Each row's line or row in the file, from 1."""
    delimiter: str = ""
    """Empty unless the file is text."""
    given_decimal: str | None = None
    tab: str = ""
    """The worksheet's name, if the workbook has several."""
    comments: tuple[str, ...] = ()
    """Remarks and totals below the table."""
    damaged: tuple[str, ...] = ()
    """A message for each row that was left out as overlong or cut short."""

    def place(self, row: int) -> str:
        """Name a row for a message: its file, its worksheet and its line."""
        tab = f"sheet {self.tab}, " if self.tab else ""
        return f"{self.path}: {tab}{'line' if self.delimiter else 'row'} {self.lines[row]}"

    def find(self, *keys: str) -> int | None:
        """Return the position of the one column whose heading has any of these keys."""
        headings = self.header.headings
        found = [i for i, heading in enumerate(headings) if key(heading) in keys]
        if len(found) > 1:
            twice = " and ".join(repr(headings[i]) for i in found)
            raise InputError(f"{self.path}: the columns {twice} mean the same; keep one")
        return found[0] if found else None

    def column(self, column: int | str) -> "pl.Series":
        """Return a column's cells as they were read."""
        return self.frame[column] if isinstance(column, str) else self.frame.to_series(column)

    def texts(self, column: int) -> list[str]:
        """Return a column as tidy text. A whole number has no decimals, and NaN is empty."""
        return list(map(cache(spelt), self.column(column)))

    def numbers(self, column: int | str) -> np.ndarray:
        """Return a column as float64, with NaN for whatever is no number."""
        cells = self.column(column)
        return to_numbers(cells, "." if cells.dtype.is_numeric() else self.decimal).to_numpy()

    def is_numeric(self, column: int | str) -> bool:
        """A few numbers are enough: bad cells must be reported, not cost the whole column."""
        sample = sample_of(self.column(column))
        return 10 * sum(bool(NUMBER.fullmatch(plain_number(spelt(c)))) for c in sample) > len(
            sample
        )

    @cached_property
    def decimal(self) -> str:
        """The decimal mark: as stated, or else as the cells that were written as text show it."""
        written = [cells for cells in self.frame if self.delimiter or not cells.dtype.is_numeric()]
        sample = (spelt(cell) for cells in written for cell in sample_of(cells))
        return self.given_decimal or decimal_mark(sample, self.delimiter, self.path)


def sample_of(cells: "pl.Series", count: int = 50) -> "pl.Series":
    """Return at most this many of a column's filled cells, from all over the file."""
    return cells.drop_nulls().gather_every(1 + cells.count() // count)


def spelt(cell: Any) -> str:
    """Return a cell as tidy text. A whole number has no decimals, and NaN is empty."""
    if isinstance(cell, float):
        return f"{cell:.15g}" if cell == cell else ""
    return "" if cell is None else tidy(str(cell))


def read_sheets(
    path: Path,
    known: Collection[str] = (),
    decimal: str | None = None,
    delimiter: str | None = None,
    header_line: int | None = None,
    *,
    limit: int = MAX_TABLE_BYTES,
    is_measured: Callable[[str], bool] = lambda _: False,
) -> list[Sheet]:
    """Read a file's tables: one, or one per worksheet that holds any. Content tells the format.

    ``known`` holds keys of column names, which help to find the header. ``decimal``, ``delimiter``
    and ``header_line`` are what the user has stated. ``is_measured`` says of a heading whether its
    cells are only ever needed as numbers, which are quicker to read than text.
    """
    data = read_bytes(path, limit)
    if data.startswith(b"PAR1") or path.suffix.lower() in PARQUET_SUFFIXES:
        return [_parquet(data, path, decimal)]
    if data.startswith(_WORKBOOK_STARTS):
        sheets = _workbook(data, path, known, header_line)
        return [replace(sheet, given_decimal=decimal) for sheet in sheets]
    data = to_utf8(data)
    layout = find_layout(data, path, known, decimal, delimiter, header_line)
    return [_text(data, layout, path, is_measured)]


def read_sheet(path: Path, known: Collection[str] = (), decimal: str | None = None) -> Sheet:
    """Read a file's table. In a workbook, that is the first with the most ``known`` columns."""
    sheets = read_sheets(path, known, decimal)
    return max(sheets, key=lambda sheet: sum(key(h) in known for h in sheet.header.headings))


def _text(data: bytes, layout: TextLayout, path: Path, is_measured: Callable[[str], bool]) -> Sheet:
    header, width = layout.header, len(layout.header.names)
    numbers = [column for column, heading in enumerate(header.headings) if is_measured(heading)]
    # Polars takes 1.200 for 1.2, so it parses numbers only where no thousands mark can be meant.
    if layout.decimal == "," or not (layout.delimiter == "," or layout.decimal or b"," not in data):
        numbers = []
    body = data[: layout.end] if layout.comments else data
    frame, lines = read_cells(body, layout, header.height + 1, path, True, numbers)
    bad = frame.to_series(width).is_not_null().to_numpy(writable=True)
    damaged = [f"{path}: line {line} has more than {width} cells" for line in lines[bad]]
    last, *above = map(len, layout.last_rows)
    if layout.end == len(data) and layout.kinds and last < min(above, default=0):
        bad[-1] = True
        damaged.append(f"{path}: line {lines[-1]} is cut short")
    frame.drop_in_place(str(width))
    if damaged:
        frame, lines = frame.filter(~bad), lines[~bad]
    if not len(frame):
        raise InputError(damaged[0]) if damaged else NoRows(f"{path}: has a header but no rows")
    marks = layout.delimiter, layout.decimal
    return Sheet(path, header, frame, lines, *marks, "", layout.comments, tuple(damaged))


def _parquet(data: bytes, path: Path, decimal: str | None) -> Sheet:
    import polars as pl

    try:
        frame = pl.read_parquet(io.BytesIO(data))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(f"{path}: is cut short, or not a Parquet file: {error}") from None
    if frame.is_empty():
        raise NoRows(f"{path}: has a header but no rows")
    header = Header.of(frame.columns)
    frame.columns = [str(i) for i in range(frame.width)]
    frame = frame.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))
    return Sheet(path, header, frame, np.arange(1, len(frame) + 1), given_decimal=decimal)


def _workbook(data: bytes, path: Path, known: Collection[str], line: int | None) -> list[Sheet]:
    import fastexcel

    sheets, errors = [], []
    try:
        book = fastexcel.read_excel(data)
        for tab in book.sheet_names:
            try:
                sheets.append(_worksheet(book, tab, path, known, line))
            except InputError as error:
                errors.append(error)
    except fastexcel.FastExcelError as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{path}: is cut short, or not a workbook: {cause}") from None
    if not sheets:
        raise errors[0] if errors else NoRows(f"{path}: is empty")
    return sheets


def _worksheet(book: Any, tab: str, path: Path, known: Collection[str], line: int | None) -> Sheet:
    text = book.load_sheet(tab, header_row=None, skip_rows=0, dtypes="string").to_polars()
    if text.is_empty():
        raise NoRows(f"{path}: is empty")
    kinds = usual_kinds(filled_rows(text, np.arange(len(text)))[0].tail(48).fill_null("").rows())[1]
    top = ([(cell or "").strip() for cell in row] for row in text.iter_rows())
    header = find_header(top, kinds, known, path, header_line=line)
    if header.height >= len(text):
        raise NoRows(f"{path}: has a header but no rows")
    # Read again without the header, so that each column keeps its type and all its digits.
    rows = book.load_sheet(tab, header_row=None, skip_rows=header.height, schema_sample_rows=None)
    frame, lines = filled_rows(rows.to_polars(), header.height + 1 + np.arange(rows.height))
    return Sheet(path, header, frame, lines, tab=tab if len(book.sheet_names) > 1 else "")
