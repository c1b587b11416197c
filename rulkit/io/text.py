"""Delimited text: how a file is written, and its cells."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import TYPE_CHECKING

import numpy as np
from charset_normalizer import from_bytes

from rulkit.errors import InputError
from rulkit.io.cells import NUMBER, shown_decimal
from rulkit.io.disk import NoRows
from rulkit.io.header import MISSING, Header, find_header, kinds_of, known_count, usual_kinds

if TYPE_CHECKING:
    import polars as pl

_SAMPLED_LINES = 24
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252", "utf_16_le", "latin_1"]
"""The likeliest first."""
_SPACED_CELLS = (r'"[^"]*"|[^ \t]+', r"\S+(?: [\[(]\S+[\])])?", r"\S+(?: \S+)*")


@dataclass(frozen=True)
class TextLayout:
    """Where a file's table lies, and how it is written."""

    delimiter: str
    """A space stands for any run of white space."""
    decimal: str | None
    """None unless the user or the last rows settle it."""
    kinds: str
    """A letter per column of the usual row: number, clock, text or empty."""
    header: Header
    start: int
    end: int
    """The table's bytes, without its last line end."""
    last_rows: Sequence[Sequence[str]]
    """A sample of the table, from the last row up."""
    comments: Sequence[str]
    """The lines below it."""


def to_utf8(data: bytes) -> bytes:
    """Return text as UTF-8 with no byte-order mark, and with line ends that hold an LF."""
    if not data.isascii() or b"\0" in data[:200]:  # ASCII is UTF-8 already, and needs no copy.
        # The threshold passes any text, but not the zero bytes of UTF-16 taken for another.
        readings = from_bytes(data, steps=1, threshold=3, cp_isolation=_ENCODINGS)
        data = str(min(readings, key=lambda r: _ENCODINGS.index(r.encoding), default="\0")).encode()
    return data if b"\n" in data else data.replace(b"\r", b"\n")


def split(line: str, delimiter: str, width: int = 0) -> list[str]:
    """Cut one line into cells, to learn the layout. Polars cuts the table."""
    if delimiter == " ":
        # Names may hold spaces, so the cut that gives the table's width is the right one.
        cuts = [re.findall(way, line.removeprefix("# ")) for way in _SPACED_CELLS]
        return [cell.strip('"') for cell in next((c for c in cuts if len(c) == width), cuts[0])]
    cells = line.split(delimiter)
    if '"' in line:
        with suppress(csv.Error):  # An overlong cell: this is not the delimiter, or not a table.
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _lines(data: bytes) -> Iterator[str]:
    return (line.decode(errors="replace").rstrip("\r\n") for line in io.BytesIO(data))


def _last_lines(data: bytes) -> Iterator[tuple[int, str]]:
    """Yield the filled lines from the last one up, each with the place where it ends."""
    end = len(data)
    while end > 0:
        start = data.rfind(b"\n", 0, end) + 1
        if (line := data[start:end].rstrip(b"\r")).strip(b' \t\r,;|"\x1a'):
            yield start + len(line), line.decode(errors="replace")
        end = start - 1


def _delimiter(data: bytes, sample: Collection[str], known: Collection[str]) -> str:
    """Choose the delimiter that finds the most known names, or else cuts rows into numbers."""
    top = list(islice(_lines(data), _SAMPLED_LINES if known else 0))

    def likelihood(mark: str) -> tuple[int, bool, int, int]:
        names = (
            known_count(split(line, mark), known) for line in top if mark in line and mark != " "
        )
        kinds, alike = usual_kinds(split(line, mark) for line in sample)
        return max(names, default=0), 3 * alike > len(sample), -kinds.count("t"), -len(kinds)

    text = "".join(sample)
    return max([mark for mark in ";\t|, " if mark in text], key=likelihood, default="\t")


def find_layout(
    data: bytes,
    where: object,
    known: Collection[str] = (),
    decimal: str | None = None,
    delimiter: str | None = None,
    header_line: int | None = None,
) -> TextLayout:
    """Work out how UTF-8 text is written, from its first and last lines.

    ``known`` holds keys of column names, which help to find the header. The last three arguments
    are what the user has stated, if anything.
    """
    if b"\0" in data[:200]:
        raise InputError(f"{where}: is binary or damaged, not text")
    if not (last := dict(islice(_last_lines(data), _SAMPLED_LINES))):
        raise NoRows(f"{where}: is empty")
    delimiter = delimiter or _delimiter(data, last.values(), known)
    if delimiter == "," and _is_one_column(data, last.values(), decimal, where):
        delimiter = "\t"
        decimal = ","
    rows = {end: split(line, delimiter) for end, line in last.items()}
    kinds = usual_kinds(rows.values())[0]
    top = (split(line, delimiter, len(kinds)) for line in _lines(data))
    header = find_header(top, kinds, known, where, header_line)
    start = sum(map(len, islice(io.BytesIO(data), header.height)))
    ends = [end for end in rows if end > start]
    comments = []
    while ends and _is_comment(rows[ends[0]], kinds):
        comments.append(last[ends.pop(0)])
    if not (last_rows := [rows[end] for end in ends]):
        raise NoRows(f"{where}: has a header but no rows")
    decimal = decimal or shown_decimal(chain.from_iterable(row[:100] for row in last_rows))
    return TextLayout(delimiter, decimal, kinds, header, start, ends[0], last_rows, comments)


def _is_comment(row: Sequence[str], kinds: str) -> bool:
    """Whether a row at the end is a remark or a total, rather than a whole or a cut row."""
    text = "".join(row)
    if kinds.startswith(("n", "c")) and kinds_of(row).lstrip("e").startswith("t"):
        return not (MISSING.fullmatch(row[0]) or re.match(r'[-+".]?(\d|$)', text))
    return bool(re.match(r"[#;*%]\s|//|[-=*#]{3}", text))


def _is_one_column(
    data: bytes, sample: Collection[str], decimal: str | None, where: object
) -> bool:
    """Tell one column like ``12,5`` from two columns of whole numbers."""
    if not re.fullmatch(r"[-+\d\s.,'’eE]*", text := "\n".join(sample)):
        return False
    # No whole number is written -0 or 05.
    has_decimals = re.search(r"(?m)(^|,)-0,|^[-\d,]*\d,0\d[-\d,]*$", text)
    if has_decimals and re.fullmatch(r"(-?\d+,\d+(,-?\d+,\d+)+\n?)+", text):
        raise InputError(f"{where}: commas mark both columns and decimals in {min(sample)!r}")
    pairs = [line for line in sample if "," in line and NUMBER.fullmatch(line.strip())]
    # A minus after the comma, or a header with two names, shows that there are two columns.
    two_columns = rb"\d,-\d|(?m:^[^-\d\n][^,\n]*,[^,\n]+\n-?\d)"
    if decimal == "." or 2 * len(pairs) <= len(sample) or re.search(two_columns, data):
        return False
    if decimal or has_decimals:
        return True
    raise InputError(
        f"{where}: {pairs[0]!r} may be one number or two", line='decimal = "," # or "." for two'
    )


def single_spaced(body: bytes) -> bytes:
    """Leave one space between aligned columns, and none around them."""
    codes = np.frombuffer(body.replace(b"\t", b" ").replace(b"\r", b""), np.uint8)
    # Keep a space only after a character of a cell, and then drop those that end a line.
    kept = codes != ord(" ")
    kept[1:] |= codes[:-1] > ord(" ")
    return codes[kept].tobytes().replace(b" \n", b"\n").rstrip(b" ")


def read_cells(
    body: bytes, layout: TextLayout, where: object, skip: int = 0, numbers: Collection[int] = ()
) -> tuple["pl.DataFrame", np.ndarray]:
    """Return the filled rows after ``skip`` lines, and the line of each, from 1.

    Cells are trimmed text, or null if empty. A last, extra column holds what a row has beyond the
    header's width. The columns at the positions ``numbers`` are parsed straight into floats if all
    their cells allow it, which is much quicker. The other columns may then keep their padding.
    """
    import polars as pl

    delimiter = layout.delimiter
    width = len(layout.header.names) + 1
    if delimiter == " ":
        body = single_spaced(body)
    if is_quoted := b'"' in body and re.search(rf'(?m)(^|[{delimiter}]) ?"'.encode(), body):
        body = body.replace(f'{delimiter} "'.encode(), f'{delimiter}"'.encode())
    try:
        frame = pl.read_csv(
            body,
            has_header=False,
            separator=delimiter,
            quote_char='"' if is_quoted else None,
            skip_lines=skip,
            schema={str(i): pl.Float64 if i in numbers else pl.String for i in range(width)},
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
        )
    except pl.exceptions.PolarsError:
        if numbers:
            return read_cells(body, layout, where, skip)
        raise InputError(f"{where}: a quotation mark is never closed, or is out of place") from None
    lines = np.arange(skip + 1, skip + 1 + len(frame))
    if is_quoted:
        breaks = pl.sum_horizontal(pl.col(pl.String).str.count_matches("\n", literal=True))
        lines[1:] += frame.select(breaks.cum_sum()).to_numpy()[:-1, 0]
    is_clean = numbers and not any(frame.null_count().row(0)[:-1])
    return (frame, lines) if is_clean else filled_rows(frame, lines)


def filled_rows(frame: "pl.DataFrame", lines: np.ndarray) -> tuple["pl.DataFrame", np.ndarray]:
    """Trim the text, make empty cells null, and drop the rows that have no others."""
    import polars as pl

    frame = frame.with_columns(pl.col(pl.String).str.strip_chars(' \t\r\n\xa0"').replace("", None))
    filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    return frame.filter(filled), lines[filled.to_numpy()]
