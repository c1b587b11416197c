"""Bringing sheets into one shape: one time column, and whole headings above plain numbers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from rulkit.core import units
from rulkit.core.names import key, split_unit
from rulkit.core.roles import is_time
from rulkit.errors import InputError
from rulkit.io.header import Header
from rulkit.io.sheet import Sheet

_NUMBER_WITH_UNIT = r"^(-?\d+(?:\.\d+)?)( \D.*|%|°.)$"


@dataclass(frozen=True, kw_only=True)
class Stack(Sheet):
    """Sheets with one header, read as one. That is faster, and one's dates settle another's."""

    sheets: Sequence[Sheet]
    files: Sequence[str]
    """For each sheet, the name of its machine in case its rows give none."""
    sheet_of_row: np.ndarray

    def place(self, row: int) -> str:
        """Name a row for a message, in the file that it came from."""
        return replace(self.sheets[self.sheet_of_row[row]], lines=self.lines).place(row)


def likeness(sheet: Sheet) -> object:
    """Return what sheets must share to be stacked."""
    has_commas = "," in "".join(map(str, sheet.frame.row(0)))
    return *_headings(sheet.header), *sheet.frame.dtypes, sheet.delimiter, has_commas


def stacked(named: Sequence[tuple[Sheet, str]], earlier_decimal: str | None) -> Stack:
    """Stack sheets that are alike. Their columns are then found by heading.

    ``earlier_decimal`` is the decimal mark of earlier data, in case these cells leave it open.
    """
    sheets, files = zip(*named, strict=True)
    columns: dict[str, pl.Series] = {}
    written = pl.concat([sheet.frame for sheet in sheets])
    for heading, cells in map(_without_unit, _headings(sheets[0].header), written):
        columns[f"{heading}.{len(columns)}" if heading in columns else heading] = cells
    blocks = _time_blocks(pl.DataFrame(columns))
    frame = pl.concat(blocks, how="diagonal_relaxed")
    counts = [len(sheet.lines) for sheet in sheets]
    own = vars(sheets[0]) | {
        "frame": pl.DataFrame([cells for cells in frame if cells.count()]),
        "lines": np.concatenate([sheet.lines for sheet in sheets] * len(blocks)),
        "sheet_of_row": np.tile(np.arange(len(sheets), dtype=np.int32).repeat(counts), len(blocks)),
    }
    stack = Stack(**own, sheets=sheets, files=files)
    try:
        return replace(stack, given_decimal=stack.decimal)
    except InputError:
        return replace(stack, given_decimal=earlier_decimal)


def _headings(header: Header) -> list[str]:
    """Return whole headings, with the units that are stated below them.

    Where headings repeat, the merged cells above them say whose they are.
    """
    headings = list(header.headings)
    for row in reversed([row for row in header.titles if any(row[2:])][-2:]):
        named = list(filter(None, headings))
        if len(set(named)) < len(named) or not any(headings[1:]):  # pandas names its index below.
            for place, heading in enumerate(headings):
                headings[place] = f"{next(filter(None, row[place::-1]), '')} {heading}".strip()
    return [
        _with_unit(heading or f"Unnamed: {place}", header.units[place])
        for place, heading in enumerate(headings)
    ]


def _with_unit(heading: str, unit: str) -> str:
    is_new = (units.kind(unit) or unit == "UTC") and unit != split_unit(heading)[1]
    return f"{heading} [{unit}]" if is_new else heading


def _without_unit(heading: str, cells: pl.Series) -> tuple[str, pl.Series]:
    """Dashboards export ``2.1 mm/s``. The heading gets the first cell's unit, if all convert."""
    first = re.match(_NUMBER_WITH_UNIT, str(cells.first(ignore_nulls=True)))
    # A route's points are called 1 H and 2 V.
    if first and units.kind(first[2]) and not re.fullmatch(r"\d+ [A-Z]", first[0]):
        number, unit = cells.str.extract_groups(_NUMBER_WITH_UNIT).struct.unnest()
        factors = {own: units.factor(own, first[2]) for own in unit.drop_nulls().unique()}
        if all(factors.values()):
            factor = unit.replace_strict(factors, default=None, return_dtype=pl.Float64)
            return _with_unit(heading, units.canonical(first[2])), number.cast(float) * factor
    return heading, cells


def _time_blocks(frame: pl.DataFrame) -> list[pl.DataFrame]:
    """Cut ``Time, a, Time2, b`` or ``a Time, a Value, b Time, b Value`` at each time column."""
    keys = [re.sub(r"_?\d+$", "", key(heading)) for heading in frame.columns]
    word = keys[0].rpartition("_")[2]
    starts = [
        place
        for place, name in enumerate(keys[:-1])
        if name == keys[0]
        or (name.endswith(word) and key(frame.columns[place + 1]).startswith(name[: -len(word)]))
    ]
    if len(starts) < 2 or not is_time(word) or 1 in np.diff(starts):
        return [frame]
    frame = frame.rename(lambda heading: re.sub(r"(?i)(?<=.) valuey?\b", "", heading))
    return [
        frame[:, start:end].rename({frame.columns[start]: "time"})
        for start, end in zip(starts, [*starts[1:], None], strict=True)
    ]
