"""Delimited text: how a file is written, and its cells."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, takewhile
from operator import itemgetter
from typing import TYPE_CHECKING

import numpy as np
from charset_normalizer import from_bytes

from rulkit.errors import InputError
from rulkit.io.disk import NoRows
from rulkit.io.header import Header, find_header, is_comment, known_count, usual_kinds

if TYPE_CHECKING:
    import polars as pl

_SAMPLED_LINES = 24
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252", "utf_16_le", "latin_1"]
"""The likeliest first."""
_SPACED_CELLS = (r'"[^"]*"|[^ \t]+', r"\S+(?: [\[(]\S+[\])])?", r"\S+(?: \S+)*")
_ONE_OR_TWO = re.compile(r"-?[1-9]\d{0,2}([ ,.])\d{3}(?!\1)[.,]\d+")


@dataclass(frozen=True)
class TextLayout:
    """Where a file's table lies, and how it is written."""

    delimiter: str
    """A space stands for any run of white space."""
    decimal: str | None
    """None unless the user or the delimiter settles it."""
    kinds: str
    """A letter per column of the usual row: number, clock, text or empty."""
    header: Header
    start: int
    end: int
    """The table's bytes, without its last line end."""
    last_rows: tuple[Sequence[str], ...]
    """A sample of the table, from the last row up."""
    comments: tuple[str, ...]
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
        ways = _SPACED_CELLS if width else _SPACED_CELLS[:1]
        cuts = [re.findall(way, line.removeprefix("# ")) for way in ways]
        return [cell.strip('"') for cell in next((c for c in cuts if len(c) == width), cuts[0])]
    cells = line.split(delimiter)
    if '"' in line:
        with suppress(csv.Error):  # An overlong cell: this is not the delimiter, or not a table.
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    elif delimiter == "," and re.search(r" \d{3}", line):
        # Cut at its commas, the line 0,5 123,4 must not seem to hold the number 5 123.
        cells = [re.sub(r"^(\d+) (?=\d{3}$)", r"\1  ", cell) for cell in cells]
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


def _delimiter(data: bytes, sample: Sequence[str], known: Collection[str]) -> str:
    """Choose the delimiter that finds the most known names, or else cuts the most rows alike."""
    top = list(islice(_lines(data), _SAMPLED_LINES)) if known else []
    marks = [mark for mark in ";\t|," if mark in "".join(sample)]
    names = [(known_count(split(line, m), known), m) for m in marks for line in top if m in line]
    count, best = max(names, key=itemgetter(0), default=(0, ""))
    if count:
        return best
    if known_count(top[:1], known):  # The first line is a single name, so there is one column.
        return "\t"
    alike, kinds = {}, {}
    for mark in [*marks, " "]:
        rows = (split(line, mark) for line in sample if mark in line or mark == " ")
        alike[mark], kinds[mark] = usual_kinds(rows)
    likely = [mark for mark in alike if 2 * alike[mark] > max(alike.values())]
    return min(likely, key=lambda mark: kinds[mark].count("t"), default=",")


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
    ending = _last_lines(data)
    if not (last := list(islice(ending, _SAMPLED_LINES))):
        raise NoRows(f"{where}: is empty")
    if sum(line[-2:].isalpha() for _, line in last) > _SAMPLED_LINES // 4:
        last += islice(ending, 3 * _SAMPLED_LINES)  # The comments may be many.
    sample = [line for _, line in last]
    delimiter = delimiter or _delimiter(data, sample, known)
    kinds = usual_kinds(split(line, delimiter) for line in sample)[1]
    if delimiter == "," and _commas_are_decimal(data, sample, kinds, decimal, where):
        delimiter, kinds, decimal = " ", "n", ","
    if delimiter == " " and len(kinds) == 1:
        delimiter = "\t"  # So that the column's name may hold spaces.
    rows = (split(line, delimiter, len(kinds)) for line in _lines(data))
    header = find_header(rows, kinds, known, where, delimiter != " ", header_line)
    if kinds == "nn" and not any(header.names):
        _refuse_grouped_digits(sample, where)
    start = sum(map(len, islice(io.BytesIO(data), header.height)))
    last = [(end, line) for end, line in last if end > start]
    comments = list(takewhile(lambda pair: is_comment(split(pair[1], delimiter), kinds), last))
    if not (last := last[len(comments) :][:_SAMPLED_LINES]):
        raise NoRows(f"{where}: has a header but no rows")
    last_rows = tuple(split(line, delimiter) for _, line in last)
    remarks = tuple(line for _, line in reversed(comments))
    return TextLayout(delimiter, decimal, kinds, header, start, last[0][0], last_rows, remarks)


def _refuse_grouped_digits(sample: Sequence[str], where: object) -> None:
    """Without a header, ``4,675.6`` may be one column or two."""
    unclear = [line for line in sample if _ONE_OR_TWO.fullmatch(line.strip())]
    if 2 * len(unclear) > len(sample):
        raise InputError(
            f"{where}: {unclear[0]!r} may be one number or two;"
            " save one column without thousands marks, or name two in a header"
        )


def _commas_are_decimal(
    data: bytes, sample: Sequence[str], kinds: str, decimal: str | None, where: object
) -> bool:
    """Tell one column like ``12,5`` from two columns of whole numbers."""
    pair = r"-?\d+,\d+([eE][-+]?\d+)?"
    pairs = [line for line in sample if re.fullmatch(rf"{pair}(,{pair})*", line.strip())]
    if decimal == "." or set(kinds) != {"n"} or len(kinds) % 2 or 2 * len(pairs) <= len(sample):
        return False
    no_whole_number = re.search(rb"(?m)(^|,)-0,|^[-\d,]*\d,0\d", data)
    if len(kinds) > 2:
        if no_whole_number:
            raise InputError(f"{where}: commas mark both columns and decimals in {pairs[0]!r}")
        return False
    if no_whole_number or decimal == ",":
        return True
    # A minus after the comma, or a header with two names, shows that there are two columns.
    if re.search(rb"\d,-\d|(?m:^[^-\d\n][^,\n]*,[^,\n]+\n-?\d)", data):
        return False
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
    body: bytes,
    layout: TextLayout,
    first_line: int,
    where: object,
    skip_header: bool = False,
    numbers: Collection[int] = (),
) -> tuple["pl.DataFrame", np.ndarray]:
    """Return the filled rows as trimmed text, with null for an empty cell, and the line of each.

    A last, extra column holds what a row has beyond the header's width. The columns at the
    positions ``numbers`` are parsed straight into floats if all their cells allow it, which is
    much quicker. The other columns may then keep their padding.
    """
    import polars as pl

    delimiter, width = layout.delimiter, len(layout.header.names) + 1
    quotes = body.count(b'"', layout.start * skip_header) if b'"' in body else 0
    if delimiter == " ":
        body = single_spaced(body)
    elif quotes:
        body = body.replace(f'{delimiter} "'.encode(), f'{delimiter}"'.encode())
    is_quoted = quotes and re.search(rf'(?m)(^|[{delimiter}])"'.encode(), body)
    if is_quoted and quotes % 2:
        raise InputError(f"{where}: a quotation mark is never closed, so rows run together")
    for floats in (numbers, ()):
        with suppress(pl.exceptions.PolarsError):
            frame = pl.read_csv(
                body,
                has_header=False,
                separator=delimiter,
                quote_char='"' if is_quoted else None,
                skip_lines=layout.header.height if skip_header else 0,
                schema={str(i): pl.Float64 if i in floats else pl.String for i in range(width)},
                truncate_ragged_lines=True,
                missing_columns="insert",
                extra_columns="ignore",
            )
            break
    else:
        raise InputError(f"{where}: is not a table with the delimiter {delimiter!r}")
    lines = np.arange(first_line, first_line + len(frame))
    if is_quoted:
        breaks = pl.sum_horizontal(pl.col(pl.String).str.count_matches("\n", literal=True))
        lines[1:] += frame.select(breaks.cum_sum()).to_numpy()[:-1, 0]
    is_clean = floats and not any(frame.null_count().row(0)[:-1])
    return (frame, lines) if is_clean else filled_rows(frame, lines)


def filled_rows(frame: "pl.DataFrame", lines: np.ndarray) -> tuple["pl.DataFrame", np.ndarray]:
    """Trim the text, make empty cells null, and drop the rows that have no others."""
    import polars as pl

    frame = frame.with_columns(pl.col(pl.String).str.strip_chars(' \t\r\n\xa0"').replace("", None))
    filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    return frame.filter(filled), lines[filled.to_numpy()]
