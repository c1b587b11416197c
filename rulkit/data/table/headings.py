"""Bringing a sheet into one shape: one time column, and whole headings above plain numbers."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from rulkit.core import units
from rulkit.core.names import split_unit
from rulkit.io.header import Header
from rulkit.io.sheet import Sheet

_NUMBER_WITH_UNIT = r"^(-?\d+(?:\.\d+)?)( [^\d\s]{2}.*| g|%|°.)$"
_OWN_TIME = r"(?i)(.*?)[ _.]?(date ?time|time ?stamp|time|date|zeit)(_?\d+)?(\.\d+)?"


def plain(sheet: Sheet) -> Sheet:
    """Return the sheet with its columns named by their headings, and without the empty ones."""
    columns: dict[str, pl.Series] = {}
    for heading, cells in map(_without_unit, whole_headings(sheet.header), sheet.frame):
        own = f"{heading}.{len(columns)}" if heading.lower() in columns else heading
        if cells.count():
            columns[own.lower()] = cells.alias(own)
    blocks = _time_blocks(pl.DataFrame([*columns.values()]))
    frame = pl.concat(blocks, how="diagonal_relaxed")
    return replace(sheet, frame=frame, lines=np.tile(sheet.lines, len(blocks)))


def whole_headings(header: Header) -> tuple[str, ...]:
    """Return the headings with the units that are stated below them.

    Where headings repeat, the merged cells above them say whose they are.
    """
    headings = list(header.headings)
    for row in reversed([row for row in header.titles if any(row[2:])][-2:]):
        named = list(filter(None, headings))
        if len(set(named)) < len(named) or not any(headings[1:]):  # pandas names its index below.
            for place, heading in enumerate(headings):
                headings[place] = f"{next(filter(None, row[place::-1]), '')} {heading}".strip()
    headings = [heading or f"Unnamed: {place}" for place, heading in enumerate(headings)]
    return tuple(map(with_unit, headings, header.units))


def with_unit(heading: str, unit: str) -> str:
    """Add a known unit to a heading that states none."""
    is_new = (units.kind(unit) or unit == "UTC") and not split_unit(heading)[1]
    return f"{heading} [{units.canonical(unit)}]" if is_new else heading


def _without_unit(heading: str, cells: pl.Series) -> tuple[str, pl.Series]:
    """Dashboards export ``2.1 mm/s``. The heading gets the first cell's unit."""
    first = re.match(_NUMBER_WITH_UNIT, str(cells.first(ignore_nulls=True)))
    if not (first and units.kind(first[2])):
        return heading, cells
    number, unit = cells.str.extract_groups(_NUMBER_WITH_UNIT).struct.unnest()
    factors = {own: units.factor(own, first[2]) for own in unit.drop_nulls().unique()}
    return with_unit(heading, first[2]), number.cast(float) * unit.replace_strict(factors)


def _time_blocks(frame: pl.DataFrame) -> list[pl.DataFrame]:
    """Cut ``Time, a, Time2, b`` or ``a Time, a Value, b Time, b Value`` at each time column."""
    starts = [
        place
        for place, heading in enumerate(frame.columns[:-1])
        if (time := re.fullmatch(_OWN_TIME, heading))
        and frame.columns[place + 1].startswith(time[1])
    ]
    if len(starts) < 2 or starts[0] or 1 in np.diff(starts):
        return [frame]
    frame = frame.rename(lambda heading: re.sub(r"(?i)(?<=.) valuey?\b", "", heading))
    return [
        frame[:, start:end].rename({frame.columns[start]: "time"})
        for start, end in zip(starts, [*starts[1:], None], strict=True)
    ]
