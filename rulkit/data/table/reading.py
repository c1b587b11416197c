"""One sheet with its description: its times, its facts, its groups of rows and its numbers."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from rulkit.core import units
from rulkit.core.names import key, split_unit
from rulkit.core.roles import OPERATING
from rulkit.data.checks import some
from rulkit.data.description import LABELS, Column, merged
from rulkit.data.lives import facts
from rulkit.data.lives.outcomes import says_failed
from rulkit.data.lives.timeline import Lost
from rulkit.data.table.guide import Guide
from rulkit.data.table.headings import with_unit
from rulkit.data.table.measures import FILE, describe_headings, describe_measures, unless_a_flag
from rulkit.data.table.points import split_tag
from rulkit.data.table.structure import DATE_PARTS, TIME_OF_DAY, Structure
from rulkit.errors import InputError
from rulkit.io.cells import NO_READING, SWITCH, is_good
from rulkit.io.sheet import Sheet, spelt
from rulkit.io.times import Times, parse_times

_TOTAL = r"(?i)(grand |sub)?(totals?|sum(me)?|gesamt|average|avg|mean|mittelwert|min|max)\b|#\D"


class Group(NamedTuple):
    """Rows that have the same labels. Each label is empty if the sheet has no such column."""

    rows: np.ndarray
    file: str
    machine: str
    bearing: str
    point: str
    axis: str
    tag: str
    """In a long table, the heading that the rows' value would have in a wide one."""
    unit: str


class Reading:
    """A sheet, read for what its columns' roles say that they are."""

    def __init__(self, sheet: Sheet, files: Sequence[str], guide: Guide, in_folder: bool) -> None:
        """``files`` names the machine in each of the sheet's files, in case its rows do not."""
        self.sheet, self.shape = sheet, (shape := Structure(sheet, guide))
        self.day_first, self.step_s = guide.stated.time.day_first, 1.0
        """Its order of day and month, and the seconds in one unit of its ages."""
        self.cells: dict[str, np.ndarray] = {}
        """What each row says besides its measurements: its ``age_s``, its ``wall`` clock and that
        clock's ``offset``, and as text the facts of its life and whether it failed."""
        for heading in shape.having("age")[:1]:
            self.step_s = (
                units.factor(shape[heading].unit or "", "s") or guide.stated.interval_s or 1
            )
            self.cells["age_s"] = sheet.numbers(heading) * self.step_s
        if shape.having("time"):
            times = self._times()
            self.cells |= {"wall": times.wall, "offset": times.offset}
            self.day_first = times.day_first
        self.cells |= map(self._facts, shape.having("fact"))
        self.bounds = facts.read_bounds(
            self.cells, self.day_first, guide.stated.time.format, sheet.path
        )
        shape.find_labels(seconds := next(iter(self.cells.values())))

        self.notes: list[str] = []
        self._values: dict[tuple[str, bool], np.ndarray] = {}
        self.groups = list(self._groups(files, seconds))
        # Without tags, the name of the measuring point is all that is known of a value.
        value = next(iter(shape.having("value")), "")
        by_point = value and shape.having("point") and not shape.having("tag", "bearing")
        describe_headings(shape, beside_tags=bool(by_point or shape.having("tag")))
        self.tags: dict[str, Column] = {}
        if value:
            self.groups = [_tagged(group, value, by_point, in_folder) for group in self.groups]
            rows = {group.tag: group.rows for group in self.groups}
            likely = {tag: unless_a_flag(tag, self.values(value)[rows[tag]]) for tag in rows}
            self.tags = describe_measures(likely, shape, "point" if by_point else "tag")
        self.columns = {heading: shape[heading] for heading in sheet.frame.columns} | self.tags
        self.ignored = {h: c.reason or "" for h, c in self.columns.items() if c.role == "ignore"}
        if self.ignored:
            self.notes.append(f"{sheet.path}: not taken as features: {some(self.ignored, 20)}")

    def _times(self) -> Times:
        """Read one column of times, a date and a time of day, or a year, a month and so on."""
        frame, time = self.sheet.frame, self.shape.guide.stated.time
        cells, *others = frame[headings := self.shape.having("time")]
        if len(others) > 1:
            parts = [h for part in DATE_PARTS for h in headings if key(h) == part] or headings
            digits = pl.col(parts).cast(str).str.strip_chars().str.strip_suffix(".0").str.zfill(2)
            cells = frame.select(pl.concat_str(digits, separator=" ")).to_series()
        elif others:
            day, clock = cells.cast(str), others[0].cast(str)
            if re.fullmatch(TIME_OF_DAY, str(day.first(ignore_nulls=True))):
                day, clock = clock, day
            day = day.str.replace(r"[ T]0?0:00(:00(\.0+)?)?$", "")
            cells = day + " " + clock.str.replace(r"^\d{4}-\d\d-\d\d[ T]", "")
        zone = "UTC" if "utc" in key(headings[0]) else time.zone
        try:
            return parse_times(cells, time.day_first, time.format, self.sheet.path, zone)
        except InputError:  # Earlier data may have shown what these dates leave open.
            time = merged(time, self.shape.guide.earlier.time)
            return parse_times(cells, time.day_first, time.format, self.sheet.path, zone)

    def _facts(self, heading: str) -> tuple[str, np.ndarray]:
        """Return the name of a column of facts or outcomes, and its cells in one spelling."""
        name = self.shape[heading].name or facts.fact_named(heading) or key(heading)
        cells = self.sheet.frame[heading].cast(str).fill_null("")
        distinct = cells.value_counts(sort=True).to_series()
        texts = facts.spelt_as_facts(name, heading, [facts.label(spelt(c)) for c in distinct])
        # Often the failure alone is marked, and then a row without a mark has not failed.
        if name not in facts.HEADINGS and all(says_failed(name, text) for text in texts if text):
            texts = [text or "running" for text in texts]
        return name, np.array(texts, object)[cells.cast(pl.Enum(distinct)).to_physical()]

    def _groups(self, files: Sequence[str], seconds: np.ndarray) -> Iterator[Group]:
        """Group the rows by their labels and, if those name no machine, by their files."""
        headings = [self.shape.having(role) for role in (*LABELS, "unit")]
        labels = [_filled_down(self.sheet.frame[heading]) for own in headings for heading in own]
        if len(files) > 1 and not self.shape.having("machine", "bearing", "point"):
            labels.append(pl.Series(FILE, files, pl.Categorical)[self.sheet.file_of(slice(None))])
        remarks, name_of = [], cache(spelt)
        for cells, rows in _rows_by_label(labels, len(seconds)):
            texts = [
                " ".join([name_of(cells[h]) for h in own]).strip() if own else ""
                for own in headings
            ]
            group = Group(rows, cells.get(FILE, files[0]), *texts)
            label = group.bearing or group.machine or group.point or group.tag
            is_lone = len(rows) == 1 or label in cells  # The latter is a repeated header.
            is_total = is_lone and (re.match(_TOTAL, label) or np.isnan(seconds[rows[0]]))
            # WinCC logs its own stops under the tag $RT_OFF$.
            if is_total or (re.match(r"$|\$RT_", label) and any(headings[:3] + headings[4:5])):
                remarks += rows.tolist()
            else:
                yield group
        if remarks:
            lost = Lost(np.array(remarks), "a total, a remark, or no bearing's row")
            self.notes.append(lost.message(self.sheet.place))

    def values(self, heading: str, role: str = "") -> np.ndarray:
        """Return a column with NaN for whatever is no good reading. A flag may be on or off."""
        if (known := (heading, role in OPERATING)) not in self._values:
            frame, values = self.sheet.frame, self.sheet.numbers(heading)
            # Databases keep whole numbers and decimals in two columns of values.
            for other in (
                self.shape.having("value")[1:] if self.shape[heading].role == "value" else ()
            ):
                values = np.fmax(values, self.sheet.numbers(other))
            if role in OPERATING and np.isnan(values).any():
                words = frame[heading].cast(str).str.strip_chars().str.to_lowercase()
                values = np.fmax(values, words.replace_strict(SWITCH, default=None).to_numpy())
            if not -999 < values.min() <= values.max() < 32767:
                values = np.where(
                    (abs(values) > 1e30) | np.isin(values, NO_READING), np.nan, values
                )
            for quality in self.shape.having("quality"):
                column, cells = self.shape[quality], frame[quality]
                if key(heading) in map(key, column.applies_to or [heading]):
                    bad = [cell for cell in cells.unique() if not is_good(spelt(cell), column.good)]
                    values = np.where(cells.is_in(bad).fill_null(False), np.nan, values)
            self._values[known] = values
        return self._values[known]


def _rows_by_label(labels: list[pl.Series], count: int) -> Iterator[tuple[dict, np.ndarray]]:
    """Yield each combination of labels, by heading, with the rows that have it."""
    if all(cells[0] == cells[-1] and cells.eq_missing(cells[0]).all() for cells in labels):
        yield {cells.name: cells[0] for cells in labels}, np.arange(count)
        return
    numbered = pl.DataFrame(labels).with_row_index("{row}")
    groups = numbered.group_by(pl.exclude("{row}"), maintain_order=True).all()
    listed = groups.drop_in_place("{row}")
    pieces = np.split(listed.explode().to_numpy().astype(np.intp), np.cumsum(listed.list.len()))
    yield from zip(groups.rows(named=True), pieces, strict=False)


def _filled_down(cells: pl.Series) -> pl.Series:
    """A name that stands once, as in merged cells, holds for the rows below it."""
    is_merged = cells.has_nulls() and cells.drop_nulls().is_unique().all()
    return cells.fill_null(strategy="forward") if is_merged else cells


def _tagged(group: Group, value: str, by_point: object, in_folder: bool) -> Group:
    """Give a long table's group its whole tag: without its owner's name, and with its unit."""
    if by_point:
        group = group._replace(tag=group.point, point="")
    tag, (name, unit) = group.tag, split_unit(value)
    if (owner := group.bearing or group.machine) and tag.lower().startswith(owner.lower()):
        tag = re.sub(rf"^.{{{len(owner)}}}[\W_]+(?=.)", "", tag)
    elif in_folder and not (owner or tag) and split_tag(group.file)[0]:  # Each tag has a file.
        tag = group.file
    return group._replace(tag=with_unit(tag or name, group.unit or unit))
