"""Reading one sheet by its description: its times, its facts, and its cells as numbers."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
import polars as pl

from rulkit.core import units
from rulkit.core.names import key, tidy
from rulkit.data.description import Time
from rulkit.data.lives import facts
from rulkit.data.lives.outcomes import says_failed
from rulkit.data.table.stack import Stack
from rulkit.data.table.structure import DATE_PARTS, Structure
from rulkit.errors import InputError
from rulkit.io.cells import NO_READING, SWITCH, not_a_number
from rulkit.io.sheet import spelt
from rulkit.io.times import TIME_OF_DAY, Times, parse_times, with_time_of_day

TIME_FIELDS = ("age_s", "wall", "offset")
BAD = r"(?i)bad|uncertain|questionable|invalid|error|fail|comm|stale|no.?data|not|schlecht"


class Reading:
    """A sheet's cells, read for what their roles say they are. Nothing here guesses a meaning."""

    def __init__(self, sheet: Stack, columns: Structure) -> None:
        self.sheet, self.columns, stated = sheet, columns, columns.guide.stated
        self.cells: dict[str, np.ndarray] = {}
        """What each row says besides its measurements: its ``TIME_FIELDS``, and as text the
        facts of its life and whether it failed."""
        self.step_s, self.day_first = 1.0, stated.time.day_first
        """The seconds in one unit of its ages, and its order of day and month."""
        for heading in columns.having("age")[:1]:
            self.step_s = units.factor(columns[heading].unit or "", "s") or stated.interval_s or 1.0
            self.cells["age_s"] = self._numbers(heading) * self.step_s
        if headings := columns.having("time"):
            # Times that cannot be read are no error if the table also has ages.
            with suppress(*([InputError] if self.cells else [])):
                times = self._times(headings, stated.time)
                self.cells |= {"wall": times.wall, "offset": times.offset}
                self.day_first = times.day_first
        self.seconds = next(iter(self.cells.values()))
        for heading in columns.having("fact"):
            name = columns[heading].name or facts.fact_named(heading) or key(heading)
            self.cells[name] = _facts(name, sheet.frame[heading].cast(pl.String).fill_null(""))
        dates = {cell for name in facts.BOUNDS for cell in self.cells.get(name, ())}
        self.bounds = facts.read_bounds(dates, self.day_first, stated.time.format, sheet.path)
        self._values: dict[tuple[str, bool], np.ndarray] = {}

    def _times(self, headings: Sequence[str], time: Time) -> Times:
        """Read one column of times, a date and a time of day, or a year, a month and so on."""
        cells, *others = self.sheet.frame[headings]
        names = {self.columns[heading].name: heading for heading in headings}
        if parts := [names[part] for part in DATE_PARTS if part in names]:
            digits = pl.col(parts).cast(float, strict=False).cast(int, strict=False).cast(str)
            text = pl.concat_str(digits.str.zfill(2)).str.pad_end(14, "0")
            cells = self.sheet.frame.select(text).to_series()
        elif others:
            is_swapped = re.fullmatch(TIME_OF_DAY, str(cells.first(ignore_nulls=True)))
            cells = (
                with_time_of_day(others[0], cells)
                if is_swapped
                else with_time_of_day(cells, others[0])
            )
        zone = "UTC" if "utc" in key(headings[0]) else time.zone
        return parse_times(cells, time.day_first, time.format, self.sheet.path, zone)

    def values(self, heading: str, is_operating: bool = False) -> np.ndarray:
        """Return a column with NaN for whatever is no good reading. A flag may be on or off."""
        if (heading, is_operating) not in self._values:
            # Databases keep whole numbers and decimals in two columns of values.
            is_value = self.columns[heading].role == "value"
            own = self.columns.having("value") if is_value else [heading]
            values = np.fmax.reduce([self._numbers(h, is_operating) for h in own])
            if not -999 < values.min() <= values.max() < 32767:
                values[(abs(values) > 1e30) | np.isin(values, NO_READING)] = np.nan
            for is_bad in self._bad_rows[""] + self._bad_rows[key(heading)]:
                values[is_bad] = np.nan
            self._values[heading, is_operating] = values
        return self._values[heading, is_operating]

    def _numbers(self, heading: str, is_operating: bool = False) -> np.ndarray:
        values = self.sheet.numbers(heading)
        if not (is_operating and np.isnan(values).any()):
            return values
        words = self.sheet.frame[heading].cast(pl.String).str.strip_chars().str.to_lowercase()
        return np.fmax(values, words.replace_strict(SWITCH, default=None).to_numpy())

    @cached_property
    def _bad_rows(self) -> dict[str, list[np.ndarray]]:
        """Each quality column's bad rows, by the key of a heading. An empty key stands for all."""
        found = defaultdict(list)
        for quality in self.columns.having("quality"):
            column, cells = self.columns[quality], self.sheet.frame[quality]
            bad = [cell for cell in cells.unique() if not _is_good(spelt(cell), column.good)]
            for heading in column.applies_to or [""]:
                found[key(heading)].append(cells.is_in(bad).fill_null(False).to_numpy())
        return found

    def note_on(self, name: str, heading: str, rows: np.ndarray) -> str:
        """Say why these rows have no value. Show a cell that holds something, if any does."""
        cells = self.sheet.frame[heading]
        row = int(rows[cells[rows].is_not_null().arg_max() or 0])
        cause = not_a_number(spelt(cells[row]), self.sheet.decimal)
        if any(is_bad[row] for is_bad in self._bad_rows[""] + self._bad_rows[key(heading)]):
            cause = "has bad quality"
        count = "1 cell is" if len(rows) == 1 else f"{len(rows)} cells are"
        return f"{self.sheet.place(row)}: {name} {cause}; {count} missing"


def _facts(name: str, cells: pl.Series) -> np.ndarray:
    """Return a column of facts or outcomes as text, with each spelt in one way."""
    usual = facts.spelt_alike(dict(cells.alias("cell").value_counts().rows()))
    texts = [facts.fact_cell(name, cells.name, facts.label(tidy(cell))) for cell in usual.values()]
    # Often the failure alone is marked, and then a row without a mark has not failed.
    if name not in facts.HEADINGS and {says_failed(name, text) for text in texts if text} == {True}:
        texts = [text or "running" for text in texts]
    return np.array(texts, object)[cells.cast(pl.Enum([*usual])).to_physical()]


def _is_good(cell: str, good: Sequence[float | str] | None) -> bool:
    """Without a list of good codes, only words such as ``Bad Comm`` count. No word is good too."""
    if good is None or not cell:
        return not re.match(BAD, cell)
    spans = re.findall(r"(?<![\d.])(\d+)-(\d+)", str(good))
    in_span = any(int(low) <= facts.to_number(cell) <= int(high) for low, high in spans)
    return in_span or facts.label(cell).lower() in [spelt(code).lower() for code in good]
