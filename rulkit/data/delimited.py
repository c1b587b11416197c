"""Snapshots as delimited text: finding the table in a file, and parsing its numbers."""

import csv
import io
import math
import re
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from rulkit.data.cells import NUMBER, decimal_mark, not_a_number, plain_number, to_number
from rulkit.data.text_grid import parse_grid
from rulkit.errors import InputError

_SAMPLED_LINES = 24
_MAX_HEADER_LINES = 1000
_CLOCK = re.compile(r"\d+[-:/.]\d+[-:/.][-+:/.,\dTZ APM]+|\d+:\d+")
_ONE_OR_TWO = re.compile(r"-?[1-9]\d{0,2}([ ,.])\d{3}(?!\1)[.,]\d+")
_MISSING = re.compile(r"#?n/?a|null|none|#\S+[!?]", re.IGNORECASE)
_DAMAGED = re.compile(rf"{_MISSING.pattern}|-*|.*\d[.,]\d.*", re.IGNORECASE)
_UNIT = re.compile(r"[(\[].*[)\]]|units?|-?|m?[gsv]|[uµ][sm]|sec|m?m/s\S*", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    """Where a file's table lies, and how it is written."""

    delimiter: str
    """A space stands for any run of white space."""
    decimal: str
    kinds: str
    """A letter per column: number, clock, text or empty."""
    width: int
    """Cells per line, empty ones at the end included."""
    header: tuple[bytes, ...]
    """The lines above the data."""
    names: tuple[str, ...]
    """Empty if the columns have none."""
    names_line: int | None


def split(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return [plain_number(cell.strip('"')) for cell in line.split()]
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:  # An overlong cell: this is not the delimiter, or not a table.
        cells = [line]
    # Cut at its commas, the line 0,5 123,4 must not seem to hold the number 5 123.
    cells, bare = [cell.strip() for cell in cells], delimiter == "," and '"' not in line
    return [cell if bare and " " in cell else plain_number(cell) for cell in cells]


def _decode(line: bytes) -> str:
    return line.decode(errors="replace").rstrip("\r\n")


def _kinds(cells: Sequence[str]) -> str:
    return "".join(
        "n" if NUMBER.fullmatch(cell) else "c" if _CLOCK.fullmatch(cell) else "t" if cell else "e"
        for cell in cells
    ).rstrip("e")


def _last_lines(data: bytes) -> list[str]:
    """Sample the end of the file, since titles and headers lie at its start."""
    lines: list[str] = []
    end = len(data)
    while end > 0 and len(lines) < _SAMPLED_LINES:
        start = data.rfind(b"\n", 0, end) + 1
        lines += [_decode(line) for line in data[start:end].splitlines() if line.strip(b' \t,;|"')]
        end = start - 1
    return lines


def _delimiter(lines: Sequence[str], path: Path) -> tuple[str, str]:
    """Choose the delimiter that cuts most lines alike and leaves the fewest cells of text."""
    candidates = []
    for delimiter in ";\t|, ":
        cut = [line for line in lines if delimiter in line or delimiter == " "]
        counts = Counter(_kinds(split(line, delimiter)) for line in cut)
        found = [(count, kinds) for kinds, count in counts.items() if "n" in kinds]
        if found:
            count, kinds = max(found, key=lambda pair: (pair[0], pair[1].count("n")))
            candidates.append((count, delimiter, kinds))
    if not candidates:
        raise InputError(f"{path}: holds no rows of numbers; it ends with {lines[0][:40]!r}")
    most = max(count for count, _, _ in candidates)
    likely = [(delimiter, kinds) for count, delimiter, kinds in candidates if 2 * count > most]
    return min(likely, key=lambda pair: pair[1].count("t"))


def _is_data(row: Sequence[str], kinds: str) -> bool:
    """Whether a line is like the table's rows. A damaged one must not pass for a header."""
    found = _kinds(row).ljust(len(kinds), "e")
    if len(row) < len(kinds) or not any(row):
        return False
    damaged = _DAMAGED if "n" in found else _MISSING
    return all(
        kind == usual or usual in "te" or (usual == "n" and damaged.fullmatch(cell))
        for cell, kind, usual in zip(row, found, kinds, strict=False)
    )


def find_layout(data: bytes, path: Path, decimal: str | None) -> Layout:
    """Work out a file's layout. ``decimal`` is the mark, if the user has named it."""
    if b"\0" in data[:200]:
        raise InputError(f"{path}: is binary or UTF-16; save it as plain UTF-8 text")
    if not (sample := _last_lines(data)):
        raise InputError(f"{path}: is empty")
    delimiter, kinds = _delimiter(sample, path)
    if delimiter == "," and _commas_are_decimal(data, sample, kinds, decimal, path):
        delimiter, kinds, decimal = " ", "n", ","
    cells = [cell for line in sample for cell in split(line, delimiter)]
    decimal = decimal or decimal_mark(cells, delimiter, path)

    header: list[bytes] = []
    for line in islice(io.BytesIO(data), _MAX_HEADER_LINES):
        row = split(_decode(line), delimiter)
        # pandas heads unnamed columns with their positions, and its index with nothing.
        named = row[1:] if row[:1] == [""] else row
        is_positions = not header and named == [str(i) for i in range(len(named))]
        is_positions &= named != row or any(decimal in cell for cell in cells)
        if _is_data(row, kinds) and not is_positions:
            break
        header.append(line)
    else:
        raise InputError(f"{path}: no row of numbers starts in its first {len(header)} lines")

    rows = [(i, split(_decode(line), delimiter)) for i, line in enumerate(header)]
    rows = [(i, names) for i, names in rows if len(kinds) <= len(names) and any(names)]
    if len(rows) > 1 and all(_UNIT.fullmatch(cell) for cell in rows[-1][1]):
        rows.pop()
    is_named = rows and not any(rows[-1][1][len(kinds) :])
    names_line, names = rows[-1] if is_named else (None, [])
    names = names[: len(kinds)]
    doubtful = [line for line in sample if _ONE_OR_TWO.fullmatch(line.strip())]
    if kinds == "nn" and not names and 2 * len(doubtful) > len(sample):
        raise InputError(
            f"{path}: {doubtful[0]!r} may be one number or two;"
            " save one column without thousands marks, or name two in a header"
        )
    return Layout(delimiter, decimal, kinds, len(row), tuple(header), tuple(names), names_line)


def _commas_are_decimal(
    data: bytes, sample: Sequence[str], kinds: str, decimal: str | None, path: Path
) -> bool:
    """Tell one column like ``12,5`` from two columns of whole numbers."""
    pair = r"-?\d+,\d+([eE][-+]?\d+)?"
    pairs = [line for line in sample if re.fullmatch(rf"{pair}(,{pair})*", line.strip())]
    if decimal == "." or set(kinds) != {"n"} or len(kinds) % 2 or 2 * len(pairs) <= len(sample):
        return False
    no_whole_number = re.search(rb"(?m)(^|,)-0,|^[-\d,]*\d,0\d", data)
    if len(kinds) > 2:
        if no_whole_number:
            raise InputError(f"{path}: commas mark both columns and decimals in {pairs[0]!r}")
        return False
    if no_whole_number or decimal == ",":
        return True
    if re.search(rb"\d,-\d|(?m:^[^-\d\n][^,\n]*,[^,\n]+\n-?\d)", data):  # A sign, or two names.
        return False
    raise InputError(
        f"{path}: {pairs[0]!r} may be one number or two;"
        " pass data.decimal=comma for one, or data.decimal=point for two"
    )


def parse(data: bytes, layout: Layout, columns: Sequence[int], path: Path) -> np.ndarray:
    """Return float64 ``(columns, rows)``, passing over empty rows and naming any other oddity."""
    body = data[sum(map(len, layout.header)) :].rstrip(b"\r\n")
    if clean := parse_grid([body], layout.delimiter, layout.decimal, layout.width, columns):
        values = np.concatenate(clean)
        if np.isfinite(values).all():
            return values
    rows = []
    for number, line in enumerate(body.splitlines(), len(layout.header) + 1):
        if not any(cells := split(_decode(line), layout.delimiter)):
            continue
        if len(cells) < len(layout.kinds) or any(cells[max(layout.width, len(layout.kinds)) :]):
            cause = "it is cut short" if len(cells) < len(layout.kinds) else "it is damaged"
            raise InputError(
                f"{path}: line {number} has {len(cells)} cells, not {len(layout.kinds)}:"
                f" {cause}, or not part of the table: {_decode(line)[:60]!r}"
            )
        rows.append([to_number(cells[column], layout.decimal) for column in columns])
        for column, value in zip(columns, rows[-1], strict=True):
            if not math.isfinite(value):
                cause = not_a_number(cells[column], layout.decimal)
                raise InputError(f"{path}: line {number}, column {column + 1} {cause}")
    return np.array(rows).T


def last_number_is_short(data: bytes, layout: Layout) -> bool:
    """Whether the file's last cell has fewer decimals than those above it."""
    last, *above = (split(line, layout.delimiter)[-1] for line in _last_lines(data))
    decimals = [len(cell.partition(layout.decimal)[2]) for cell in (last, *above)]
    cut_exponent = re.search(r"[eE][-+]\d$", last) is not None
    return cut_exponent or decimals[0] < max(1, statistics.median_high(decimals))
