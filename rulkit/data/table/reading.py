"""One sheet with its description: its times, its facts, its groups of rows and its numbers."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import polars as pl

from rulkit.core import units
from rulkit.core.names import key
from rulkit.core.roles import OPERATING
from rulkit.data.description import Column, Time
from rulkit.data.lives import facts
from rulkit.data.lives.outcomes import says_failed
from rulkit.data.lives.timeline import Lost
from rulkit.data.table.groups import find_groups, tagged
from rulkit.data.table.guide import Guide
from rulkit.data.table.measures import describe_headings, describe_measures, unless_a_flag
from rulkit.data.table.structure import DATE_PARTS, TIME_OF_DAY, Structure
from rulkit.errors import InputError, some
from rulkit.io.cells import NO_READING, SWITCH, is_good
from rulkit.io.sheet import Sheet, spelt
from rulkit.io.times import parse_times

TIME_FIELDS = ("age_s", "wall", "offset")


class Reading:
    """A sheet, read for what its columns' roles say that they are."""

    step_s = 1.0
    """The seconds in one unit of its ages."""

    def __init__(self, sheet: Sheet, files: Sequence[str], guide: Guide, in_folder: bool) -> None:
        """``files`` names the machine in each of the sheet's files, in case its rows do not."""
        shape = Structure(sheet, guide)
        stated = guide.stated
        self.sheet = sheet
        self.shape = shape
        self.day_first = stated.time.day_first
        self.cells: dict[str, np.ndarray] = {}
        """What each row says besides its measurements: its ``TIME_FIELDS``, and as text the facts
        of its life and whether it failed."""
        self._values: dict[tuple[str, bool], np.ndarray] = {}
        for heading in shape.having("age")[:1]:
            self.step_s = units.factor(shape[heading].unit or "", "s") or stated.interval_s or 1
            self.cells["age_s"] = sheet.numbers(heading) * self.step_s
        # Times that cannot be read are no error if the table also has ages.
        with suppress(InputError if self.cells else ()):  # type: ignore[arg-type]
            if headings := shape.having("time"):
                self._read_times(headings, stated.time)
        self.cells |= map(self._facts, shape.having("fact"))
        self.bounds = facts.read_bounds(self.cells, self.day_first, stated.time.format, sheet.path)

        shape.find_labels(seconds := next(iter(self.cells.values())))
        self.groups, remarks = find_groups(shape, files, seconds)
        tags = self._describe_measures(in_folder)
        self.columns = {heading: shape[heading] for heading in sheet.frame.columns} | tags
        self.ignored = {h: c.reason or "" for h, c in self.columns.items() if c.role == "ignore"}
        self.notes = []
        if self.ignored:
            self.notes.append(f"{sheet.path}: not taken as features: {some(self.ignored, 20)}")
        if remarks:
            lost = Lost(np.array(remarks), "a total, a remark, or no bearing's row")
            self.notes.append(lost.message(sheet.place))

    def _read_times(self, headings: Sequence[str], time: Time) -> None:
        """Read one column of times, a date and a time of day, or a year, a month and so on."""
        cells, *others = frame = self.sheet.frame[headings]
        if len(others) > 1:
            parts = [h for part in DATE_PARTS for h in headings if key(h) == part] or headings
            digits = pl.col(parts).cast(str).str.strip_chars().str.strip_suffix(".0").str.zfill(2)
            cells = frame.select(pl.concat_str(digits, separator=" ")).to_series()
        elif others:
            day = cells.cast(str)
            clock = others[0].cast(str)
            if re.fullmatch(TIME_OF_DAY, str(day.first(ignore_nulls=True))):
                day, clock = clock, day
            # A workbook gives a date a time of midnight, and a time of day a date.
            day = day.str.replace(r"[ T]0?0:00(:00(\.0+)?)?$", "")
            cells = day + " " + clock.str.replace(r"^\d{4}-\d\d-\d\d[ T]", "")
        zone = "UTC" if "utc" in key(headings[0]) else time.zone
        times = parse_times(cells, time.day_first, time.format, self.sheet.path, zone)
        self.cells |= {"wall": times.wall, "offset": times.offset}
        self.day_first = times.day_first

    def _facts(self, heading: str) -> tuple[str, np.ndarray]:
        """Return the name of a column of facts or outcomes, and its cells in one spelling."""
        name = self.shape[heading].name or facts.fact_named(heading) or key(heading)
        cells = self.sheet.frame[heading].cast(str).fill_null("")
        distinct = cells.value_counts(sort=True).to_series()
        texts = facts.spelt_as_facts(name, heading, [facts.label(spelt(c)) for c in distinct])
        # Often the failure alone is marked, and then a row without a mark has not failed.
        if name not in facts.HEADINGS and {says_failed(name, t) for t in texts if t} == {True}:
            texts = [text or "running" for text in texts]
        return name, np.array(texts, object)[cells.cast(pl.Enum(distinct)).to_physical()]

    def _describe_measures(self, in_folder: bool) -> dict[str, Column]:
        """Describe the remaining headings and, in a long table, return the meaning of each tag."""
        shape = self.shape
        values = self.shape.having("value")
        # Without tags, the name of the measuring point is all that is known of a value.
        by_point = bool(values and shape.having("point") and not shape.having("tag", "bearing"))
        describe_headings(shape, beside_tags=by_point or bool(shape.having("tag")))
        if not values:
            return {}
        self.groups = [tagged(group, values[0], by_point, in_folder) for group in self.groups]
        rows = {group.tag: group.rows for group in self.groups}
        likely = {tag: unless_a_flag(tag, self.values(values[0])[rows[tag]]) for tag in rows}
        return describe_measures(likely, shape, "point" if by_point else "tag")

    def values(self, heading: str, role: str = "") -> np.ndarray:
        """Return a column with NaN for whatever is no good reading. A flag may be on or off."""
        if (known := (heading, role in OPERATING)) not in self._values:
            self._values[known] = self._without_bad_quality(heading, self._numbers(*known))
        return self._values[known]

    def _numbers(self, heading: str, may_be_a_flag: bool) -> np.ndarray:
        values = self.sheet.numbers(heading)
        # Databases keep whole numbers and decimals in two columns of values.
        if self.shape[heading].role == "value":
            for other in self.shape.having("value")[1:]:
                values = np.fmax(values, self.sheet.numbers(other))
        if may_be_a_flag and np.isnan(values).any():
            words = self.sheet.frame[heading].cast(str).str.strip_chars().str.to_lowercase()
            values = np.fmax(values, words.replace_strict(SWITCH, default=None).to_numpy())
        if -999 < values.min() <= values.max() < 32767:
            return values
        return np.where((abs(values) > 1e30) | np.isin(values, NO_READING), np.nan, values)

    def _without_bad_quality(self, heading: str, values: np.ndarray) -> np.ndarray:
        for quality in self.shape.having("quality"):
            column = self.shape[quality]
            cells = self.sheet.frame[quality]
            if key(heading) in map(key, column.applies_to or [heading]):
                bad = [cell for cell in cells.unique() if not is_good(spelt(cell), column.good)]
                values = np.where(cells.is_in(bad).fill_null(False), np.nan, values)
        return values
