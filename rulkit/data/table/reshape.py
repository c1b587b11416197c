"""Bringing sheets into one shape: one time column, and whole headings above plain numbers."""

import re
from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
import polars as pl

from rulkit.core import units
from rulkit.core.names import key, split_unit
from rulkit.core.roles import is_time
from rulkit.errors import InputError
from rulkit.io.header import Header
from rulkit.io.sheet import Sheet
from rulkit.io.text import filled_rows

_NUMBER_WITH_UNIT = r"^(-?\d+(?:\.\d+)?)( \D.*|%|°.)$"


@dataclass(frozen=True)
class Stack(Sheet):
    """Sheets with one header, read as one. That is faster, and one's dates settle another's."""

    sheets: Sequence[Sheet] = ()
    files: Sequence[str] = ()
    """For each sheet, the name of its machine in case its rows give none."""
    starts: Sequence[int] = ()
    """Each sheet's first row, and the end."""

    def place(self, row: int) -> str:
        """Name a row for a message, in the file that it came from."""
        index = bisect(self.starts, row) - 1
        return self.sheets[index].place(row - self.starts[index])

    def holding(self, rows: np.ndarray) -> Sequence[Sheet]:
        """Return the sheets from that of the first of these sorted rows to that of the last."""
        return self.sheets[bisect(self.starts, rows[0]) - 1 : bisect(self.starts, rows[-1])]


def likeness(sheet: Sheet) -> object:
    """Return what sheets must share to be stacked."""
    has_commas = "," in "".join(map(str, sheet.frame.row(0)))
    return sheet.header, tuple(sheet.frame.dtypes), sheet.delimiter, has_commas


def stacked(named: Sequence[tuple[Sheet, str]], earlier_decimal: str | None) -> Stack:
    """Stack sheets that are alike. Their columns are then found by heading.

    A unit that is stated apart moves into its heading, and an empty column is dropped.
    ``earlier_decimal`` is the decimal mark of earlier data, in case these cells leave it open.
    """
    sheets, files = zip(*named, strict=True)
    header, columns = sheets[0].header, {}
    for place, raw in enumerate(pl.concat([sheet.frame for sheet in sheets])):
        cells, unit = _without_unit(raw)
        heading, unit = header.headings[place] or f"Unnamed: {place}", unit or header.units[place]
        if (units.kind(unit) or unit == "UTC") and unit != split_unit(heading)[1]:
            heading = f"{heading} [{unit}]"
        if cells.null_count() < len(cells):
            columns[f"{heading}.{place}" if heading in columns else heading] = cells
    lines = np.concatenate([sheet.lines for sheet in sheets])
    own = vars(sheets[0]) | {"frame": pl.DataFrame(columns), "lines": lines}
    starts = [0, *accumulate(len(sheet.lines) for sheet in sheets)]
    stack = Stack(**own, sheets=sheets, files=files, starts=starts)
    try:
        return replace(stack, given_decimal=stack.decimal)
    except InputError:
        return replace(stack, given_decimal=earlier_decimal)


def _without_unit(cells: pl.Series) -> tuple[pl.Series, str]:
    """Dashboards export ``2.1 mm/s``. A column gets its first cell's unit, if all convert to it."""
    first = re.match(_NUMBER_WITH_UNIT, str(cells.first(ignore_nulls=True)))
    # A route's points are called 1 H and 2 V.
    if not first or not units.kind(first[2]) or re.fullmatch(r"\d+ [A-Z]", first[0]):
        return cells, ""
    number, unit = cells.str.extract_groups(_NUMBER_WITH_UNIT).struct.unnest()
    factors = {own: units.factor(own, first[2]) for own in unit.drop_nulls().unique()}
    if not all(factors.values()):
        return cells, ""
    factor = unit.replace_strict(factors, default=None, return_dtype=pl.Float64)
    return number.cast(float) * factor, units.canonical(first[2])


def with_plain_header(sheet: Sheet) -> Sheet:
    """Join merged cells with the headings below them, and tags' own time columns into one."""
    headings, stated = _with_merged_cells(sheet.header), sheet.header.units
    if len(starts := _time_columns(headings)) < 2:
        return replace(sheet, header=Header(headings, (), stated))
    blocks = [
        sheet.frame[:, start:end].rename({str(start): "0"})
        for start, end in zip(starts, [*starts[1:], len(headings)], strict=True)
    ]
    frame = pl.concat(blocks, how="diagonal_relaxed")
    kept = [*map(int, frame.columns)][1:]
    frame.columns = [*map(str, range(frame.width))]
    frame, lines = filled_rows(frame, np.tile(sheet.lines, len(blocks)))
    tags = (re.sub(r"(?i)(?<=.) valuey?$", "", headings[column]) for column in kept)
    header = Header(("time", *tags), (), ("", *(stated[column] for column in kept)))
    return replace(sheet, header=header, frame=frame, lines=lines)


def _with_merged_cells(header: Header) -> tuple[str, ...]:
    """Where headings repeat, the merged cells above them say whose they are."""
    headings = header.headings
    for row in reversed([row for row in header.titles if any(row[2:])][-2:]):
        named = list(filter(None, headings))
        if len(set(named)) < len(named) or not any(headings[1:]):  # pandas names its index below.
            groups = (next(filter(None, row[column::-1]), "") for column in range(len(headings)))
            headings = tuple(" ".join(pair).strip() for pair in zip(groups, headings, strict=True))
    return headings


def _time_columns(headings: Sequence[str]) -> list[int]:
    """Find ``Time, a, Time2, b`` and ``a Time, a Value, b Time, b Value``."""
    keys = [re.sub(r"_?\d+$", "", key(heading)) for heading in headings]
    word = keys[0].rpartition("_")[2]
    starts = [
        column
        for column, name in enumerate(keys[:-1])
        if name == keys[0]
        or (name.endswith(word) and key(headings[column + 1]).startswith(name.removesuffix(word)))
    ]
    return starts if is_time(word) and 1 not in np.diff(starts) else []
