"""Reading one sheet by its description: its times, its facts, and its cells as numbers."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl

from rulkit.core import units
from rulkit.core.names import key, tidy
from rulkit.data.description import Column, Description
from rulkit.data.lives import facts
from rulkit.data.lives.outcomes import says_failed
from rulkit.data.table.columns import SWITCH
from rulkit.data.table.reshape import Stack
from rulkit.data.table.structure import DATE_PARTS, Structure
from rulkit.errors import InputError
from rulkit.io.cells import not_a_number
from rulkit.io.times import TIME_OF_DAY, Times, parse_times, with_clock

_BAD = r"(?i)^\s*(bad|uncertain|questionable|invalid|error|fail|comm|stale|no.?data|not|schlecht)"
_NO_READING = (-999.0, -9999.0, -99999.0, -999999.0, -32768.0, 32767.0, 65535.0)
"""Loggers write these for a missing value, or when a register is full."""


class Reading:
    """A sheet's cells, read for what their roles say they are. Nothing here guesses a meaning."""

    def __init__(self, sheet: Stack, structure: Structure, stated: Description) -> None:
        self.sheet, self.structure = sheet, structure
        blank = np.broadcast_to(np.nan, len(sheet.lines))
        self.times, self.age_s = Times(blank, blank), blank
        """NaN where the sheet has none."""
        self.step_s = 0.0
        """The seconds in one unit of its ages, or 0 if it has none."""
        for place in structure.having("age")[:1]:
            unit = structure.columns[place].unit or ""
            self.step_s = units.factor(unit, "s") or stated.interval_s or 1.0
            self.age_s = self._ages(place) * self.step_s
        if places := structure.having("time"):
            with suppress(*([InputError] if self.step_s else [])):  # Ages suffice.
                self.times = self._times(places, stated)
        self.outcome = ""
        """The key of the column that says who failed."""
        self.facts = pl.DataFrame([self._fact(place) for place in structure.having("fact")])
        """The text of each fact by its name, and of that column as ``outcome``."""
        dates = (
            cell for cells in self.facts if cells.name in facts.BOUNDS for cell in cells.unique()
        )
        self.bounds = facts.read_bounds(dates, self.times.day_first, stated.time.format, sheet.path)
        self._values: dict[tuple[int, bool], np.ndarray] = {}

    def _ages(self, place: int) -> np.ndarray:
        if (cells := self.sheet.column(place)).dtype == pl.Duration:
            return cells.dt.total_microseconds().to_numpy() / 1e6
        return self.sheet.numbers(place)

    def _times(self, places: Sequence[int], stated: Description) -> Times:
        """Read one column of times, a date and a time of day, or a year, a month and so on."""
        cells, *others = map(self.sheet.column, places)
        names = {self.structure.columns[place].name: place for place in places}
        if parts := [names[part] for part in DATE_PARTS if part in names]:
            digits = pl.nth(parts).cast(float, strict=False).cast(int, strict=False).cast(str)
            text = pl.concat_str(digits.str.zfill(2)).str.pad_end(14, "0")
            cells = self.sheet.frame.select(text).to_series()
        elif others:
            is_swapped = re.fullmatch(TIME_OF_DAY, str(cells.first(ignore_nulls=True)))
            cells = with_clock(others[0], cells) if is_swapped else with_clock(cells, others[0])
        is_utc = "utc" in key(self.sheet.header.headings[places[0]])
        time = replace(stated.time, zone="UTC") if is_utc else stated.time
        times = parse_times(cells, time.day_first, time.format, self.sheet.path, time.zone)
        return times if time.day_first is None else replace(times, day_first=time.day_first)

    def _fact(self, place: int) -> pl.Series:
        heading = self.sheet.header.headings[place]
        name = self.structure.columns[place].name or facts.fact_named(heading) or key(heading)
        cells = self.sheet.column(place).cast(pl.String).fill_null("")
        counts = dict(cells.value_counts().rows())
        usual = facts.spelt_alike(counts)
        spelt = {c: facts.fact_cell(name, heading, facts.label(tidy(usual[c]))) for c in counts}
        if name not in facts.HEADINGS:
            self.outcome, name = name, "outcome"
            # Often the failure alone is marked, and then a bearing without a mark has not failed.
            if {says_failed(self.outcome, cell) for cell in spelt.values()} == {True, None}:
                spelt[""] = "running"
        return cells.replace(spelt).alias(name)

    def values(self, place: int, is_operating: bool = False) -> np.ndarray:
        """Return a column with NaN for whatever is no good reading. A flag may be on or off."""
        if (place, is_operating) not in self._values:
            values = self._numbers(place, is_operating)
            if self.structure.columns.get(place, Column()).role == "value":
                # Databases keep whole numbers and decimals in two columns.
                for other in self.structure.having("value")[1:]:
                    values = np.where(np.isnan(values), self._numbers(other, is_operating), values)
            if not -999 < values.min() <= values.max() < 32767:
                values = np.where(
                    (abs(values) > 1e30) | np.isin(values, _NO_READING), np.nan, values
                )
            for is_bad in self._bad_rows(place):
                values = np.where(is_bad, np.nan, values)
            self._values[place, is_operating] = values
        return self._values[place, is_operating]

    def _numbers(self, place: int, is_operating: bool) -> np.ndarray:
        values = self.sheet.numbers(place)
        if not (is_operating and np.isnan(values).any()):
            return values
        words = self.sheet.column(place).cast(pl.String).str.strip_chars().str.to_lowercase()
        return np.fmax(values, words.replace_strict(SWITCH, default=None).to_numpy())

    def _bad_rows(self, place: int) -> list[np.ndarray]:
        """Return the rows that each quality column marks as bad in this column."""
        heading, columns = key(self.sheet.header.headings[place]), self.structure.columns
        return [
            self._is_bad(quality, columns[quality].good)
            for quality in self.structure.having("quality")
            if heading in map(key, columns[quality].applies_to or [heading])
        ]

    def _is_bad(self, place: int, good: Sequence[float | str] | None) -> np.ndarray:
        """Without a list of good codes, words such as ``Bad Comm`` count. An empty cell is good."""
        text = self.sheet.column(place).cast(pl.String)
        is_bad = text.str.contains(_BAD).fill_null(False).to_numpy()
        if good is None:
            return is_bad
        codes, words = self.sheet.numbers(place), {key(str(word)) for word in good}
        is_good = text.is_in([cell for cell in text.drop_nulls().unique() if key(cell) in words])
        is_bad = ~is_good.fill_null(True).to_numpy()
        for low, high in re.findall(r"(?:^| )(-?\d+)(?:-(\d+))?", " ".join(map(str, good))):
            is_bad &= ~((codes >= int(low)) & (codes <= int(high or low)))
        return is_bad

    def why_missing(self, name: str, place: int, rows: np.ndarray) -> str:
        """Show one of these cells: one that holds something, if any does."""
        cells = self.sheet.column(place).gather(rows)
        at = int(np.argmax(cells.is_not_null().to_numpy()))
        text = "" if cells[at] is None else str(cells[at]).removesuffix(".0")
        is_bad = any(is_bad[rows[at]] for is_bad in self._bad_rows(place))
        cause = "has bad quality" if is_bad else not_a_number(text, self.sheet.decimal)
        return f"{self.sheet.place(rows[at])}: {name} {cause}"
