"""Tables with named columns, from delimited text, workbooks and Parquet files."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rulkit.core.names import key, tidy
from rulkit.errors import InputError
from rulkit.io.cells import NUMBER, decimal_mark, to_numbers
from rulkit.io.disk import NoRows, read_bytes
from rulkit.io.header import Header, NoTable, find_header, known_count, usual_kinds
from rulkit.io.text import TextLayout, filled_rows, find_layout, read_cells, to_utf8

if TYPE_CHECKING:
    import polars as pl

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".asc", "")
EXCEL_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")
MAX_TABLE_BYTES = 1 << 30
_WORKBOOK_STARTS = (b"PK\3\4", b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True, eq=False)
class Sheet:
    """The filled rows of one table, or of several text files with one header."""

    paths: Sequence[Path]
    header: Header
    frame: "pl.DataFrame"
    """Text is trimmed, and an empty cell is null. Workbooks and Parquet files keep their types."""
    lines: np.ndarray
    """Each row's line, from 1. Later files count on from the first."""
    given_decimal: str | None = None
    tab: str = ""
    """The worksheet's name, if the workbook has several."""
    delimiter: str = ""
    """Empty unless the files are text."""
    offsets: Sequence[int] = (0,)
    """For each file, how many lines the rows of the earlier ones take."""
    damaged: Sequence[str] = ()
    """A message for each row that was left out as overlong or cut short."""
    comments: Sequence[str] = ()
    """A message for each remark or total below the rows."""

    @property
    def path(self) -> Path:
        return self.paths[0]

    def file_of(self, rows: Any) -> Any:
        """Return the place among the ``paths`` of a row's file, or of each row's."""
        return np.searchsorted(self.offsets, self.lines[rows] - self.header.height) - 1

    def place(self, row: int) -> str:
        """Name a row for a message: its file, its worksheet and its line."""
        file = self.file_of(row)
        word = "line" if self.delimiter else "row"
        tab = f"sheet {self.tab}, " if self.tab else ""
        return f"{self.paths[file]}: {tab}{word} {self.lines[row] - self.offsets[file]}"

    def find(self, *keys: str) -> int | None:
        """Return the position of the one column whose heading has any of these keys."""
        found = {i: name for i, name in enumerate(self.header.headings) if key(name) in keys}
        if len(found) > 1:
            raise InputError(
                f"{self.path}: the columns {[*found.values()]} mean the same; keep one"
            )
        return min(found, default=None)

    def texts(self, column: int) -> list[str]:
        """Return a column as tidy text. A whole number has no decimals, and NaN is empty."""
        return list(map(cache(spelt), self.frame.to_series(column)))

    def numbers(self, column: int | str) -> np.ndarray:
        """Return a column as float64, with NaN for whatever is no number."""
        cells = self.frame[:, column]
        return to_numbers(cells, "." if cells.dtype.is_numeric() else self.decimal).to_numpy()

    def is_numeric(self, column: str) -> bool:
        """A few numbers are enough: bad cells must be reported, not cost the whole column."""
        sample = sample_of(self.frame[column])
        return 10 * len([*filter(NUMBER.fullmatch, sample)]) > len(sample)

    @cached_property
    def decimal(self) -> str:
        """The decimal mark: as stated, or else as the cells that were written as text show it."""
        written = [cells for cells in self.frame if not cells.dtype.is_numeric()]
        sample = (cell for cells in written for cell in sample_of(cells))
        return self.given_decimal or decimal_mark(sample, self.delimiter, self.path)


def sample_of(cells: "pl.Series", count: int = 50) -> list[str]:
    """Return at most this many of a column's filled cells, from all over the file, as text."""
    return list(map(spelt, cells.drop_nulls().gather_every(1 + cells.count() // count)))


def spelt(cell: Any) -> str:
    """Return a cell as tidy text. A whole number has no decimals, and NaN is empty."""
    if isinstance(cell, float):
        return f"{cell:.15g}" if cell == cell else ""
    return "" if cell is None else tidy(str(cell))


class TextFile(NamedTuple):
    """UTF-8 text whose layout is known, and whose cells are still to be read."""

    data: bytes
    layout: TextLayout


def open_table(
    path: Path,
    known: Collection[str],
    decimal: str | None = None,
    delimiter: str | None = None,
    header_line: int | None = None,
) -> TextFile | list[Sheet]:
    """Return a file's text, or else its tables: one per worksheet. Content tells the format.

    ``known`` holds keys of column names, which help to find the header. The last three arguments
    are what the user has stated, if anything.
    """
    data = read_bytes(path, MAX_TABLE_BYTES)
    if data.startswith(b"PAR1"):
        return [_parquet(data, path, decimal)]
    if data.startswith(_WORKBOOK_STARTS):
        return _workbook(data, path, known, decimal, header_line)
    data = to_utf8(data)
    return TextFile(data, find_layout(data, path, known, decimal, delimiter, header_line))


def read_sheets(path: Path, known: Collection[str], *stated: Any) -> list[Sheet]:
    """Read a file's tables. The arguments are those of :func:`open_table`."""
    found = open_table(path, known, *stated)
    return [read_texts({path: found})] if isinstance(found, TextFile) else found


def read_sheet(path: Path, known: Collection[str] = (), decimal: str | None = None) -> Sheet:
    """Read a file's table. In a workbook, that is the first with the most ``known`` columns."""
    sheets = read_sheets(path, known, decimal)
    return max(sheets, key=lambda sheet: known_count(sheet.header.headings, known))


def read_texts(
    files: Mapping[Path, TextFile], is_number: Callable[[str], object] | None = None
) -> Sheet:
    """Read files with the same header and marks in one call, which is much quicker than one each.

    ``is_number`` says of a heading whether its cells are only ever needed as numbers.
    """
    paths, offsets, damaged, comments = list(files), [0], [], []
    bodies: list[bytes | memoryview] = []
    for path, (data, layout) in files.items():
        body = data
        last, *above = map(len, layout.last_rows)
        if layout.end == len(data) and layout.kinds and last < min(above, default=0):
            body = data[: data.rindex(b"\n") + 1]
            damaged.append(f"{path}: the last line is cut short")
        elif layout.comments or not data.endswith(b"\n"):
            body = data[: layout.end] + b"\n"
        comments += [f"{path}: passed over: {text[:60]!r}" for text in layout.comments]
        if path != paths[-1]:
            offsets.append(offsets[-1] + body.count(b"\n", layout.start))
        bodies.append(memoryview(body)[layout.start :] if bodies else body)
    header = layout.header
    body = b"".join(bodies)
    # Beside decimal commas or thousands marks, Polars would take 1.200 for 1.2.
    is_plain = is_number and (layout.decimal == "." or layout.delimiter == "," or b"," not in body)
    numbers = [i for i, name in enumerate(header.headings) if is_plain and is_number(name)]  # type: ignore[misc]
    frame, lines = read_cells(body, layout, paths[0], header.height, numbers)
    is_whole = frame.drop_in_place(frame.columns[-1]).is_null().to_numpy()
    sheet = Sheet(paths, header, frame, lines, layout.decimal, "", layout.delimiter, offsets)
    for row in np.flatnonzero(~is_whole)[:20]:
        damaged.append(f"{sheet.place(row)} has more than {frame.width} cells")
    if not is_whole.any():
        raise InputError(damaged[0]) if damaged else NoRows(f"{path}: has a header but no rows")
    if damaged:
        sheet = replace(sheet, frame=frame.filter(is_whole), lines=lines[is_whole])
    return replace(sheet, damaged=damaged, comments=comments)


def read_parquet(data: bytes, path: Path) -> "pl.DataFrame":
    """Return a Parquet file's columns, with their own types."""
    import polars as pl

    try:
        return pl.read_parquet(data)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(f"{path}: is cut short, or not a Parquet file: {error}") from None


def _parquet(data: bytes, path: Path, decimal: str | None) -> Sheet:
    import polars as pl

    frame = read_parquet(data, path)
    if frame.is_empty():
        raise NoRows(f"{path}: has a header but no rows")
    frame = frame.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))
    return Sheet([path], Header.of(frame.columns), frame, np.arange(1, len(frame) + 1), decimal)


def _workbook(
    data: bytes, path: Path, known: Collection[str], decimal: str | None, line: int | None
) -> list[Sheet]:
    import fastexcel

    sheets = []
    try:
        book = fastexcel.read_excel(data)
        for tab in book.sheet_names:
            with suppress(NoTable):  # Such as a worksheet of notes.
                header, frame, lines = _worksheet(book, tab, known, line)
                name = tab if len(book.sheet_names) > 1 else ""
                sheets.append(Sheet([path], header, frame, lines, decimal, name))
    except fastexcel.FastExcelError as cause:
        raise InputError(f"{path}: is cut short, or not a workbook: {cause}") from None
    if not sheets:
        raise NoTable(f"{path}: holds no table with rows below a header")
    return sheets


def _worksheet(
    book: Any, tab: str, known: Collection[str], line: int | None
) -> tuple[Header, "pl.DataFrame", np.ndarray]:
    text = book.load_sheet(tab, header_row=None, skip_rows=0, dtypes="string").to_polars()
    rows = text.fill_null("")
    kinds = usual_kinds(rows.gather_every(1 + len(rows) // 200).rows())[0]
    header = find_header(map(list, rows.iter_rows()), kinds, known, tab, line)
    if header.height >= len(text):
        raise NoTable
    # Read again without the header, so that each column keeps its type and all its digits.
    typed = book.load_sheet(tab, header_row=None, skip_rows=header.height, schema_sample_rows=None)
    return header, *filled_rows(typed.to_polars(), header.height + 1 + np.arange(typed.height))
