"""All the tables at a path, described and read once for all their bearings."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from rulkit.core import FeatureTable, Skipped
from rulkit.core.names import key
from rulkit.core.roles import SYMPTOMS, suggest_role
from rulkit.data.checks import some
from rulkit.data.description import Column, Description, Time, merged
from rulkit.data.lives import Entry, Life, read_runs
from rulkit.data.lives.facts import fact_named
from rulkit.data.lives.runs import entries_of
from rulkit.data.lives.timeline import Lost
from rulkit.data.matching import is_among, matched
from rulkit.data.table.describe import Described, describe
from rulkit.data.table.files import file_names, tab_name
from rulkit.data.table.guide import Guide
from rulkit.data.table.history import feature_table, life_named
from rulkit.data.table.parts import Part, by_bearing, parts_of
from rulkit.data.table.reshape import likeness, stacked, with_plain_header
from rulkit.data.table.samples import Samples
from rulkit.data.table.structure import VALUE, is_label
from rulkit.errors import InputError
from rulkit.io.disk import natural
from rulkit.io.header import NoTable
from rulkit.io.sheet import Sheet, read_sheets

log = logging.getLogger(__name__)
_KNOWN = (
    *("bearing", "age_s", "timestamp", "age", "time", "date", "datetime", "tag", "value"),
    *("bearing_id", "machine", "asset", "failed", "condition", "time_stamp", "date_time"),
)
"""Headings that help to find a table's header."""


class Catalog:
    """The bearings at a path. A file that cannot be read costs only the one it is named after."""

    def __init__(
        self, root: Path, files: Sequence[Path], guide: Guide, earlier: Description
    ) -> None:
        """``earlier`` settles the spelling of dates and numbers, where the files leave it open."""
        self.root, self.guide, self.stated = root, guide, guide.stated
        self.spelling = self.stated.time.day_first, self.stated.time.format
        self.listed = read_runs(root if root.is_dir() else root.parent, *self.spelling) or []
        self.errors: list[tuple[str, InputError]] = []
        sheets = self._described(self._alike_sheets(files), earlier, len(files) > 1)
        self.sheets = {sheet.reading: sheet for sheet in sheets}
        self.parts = by_bearing([part for sheet in sheets for part in parts_of(sheet)])
        self._check_columns()
        # The first bearing to have a name sets its unit.
        units: dict[str, str] = {}
        match = cache(lambda columns: matched(columns, units))
        self.matches = {
            name: match(tuple(column for part in parts for column in part.columns))
            for name, parts in self.parts.items()
        }
        by_file = not all(r.columns.having("machine", "bearing", "point") for r in self.sheets)
        self.faults = {n: e for n, e in self.errors[::-1] if by_file and not isinstance(e, NoTable)}
        self.entries = self._entries()
        in_order = sorted(self.entries, key=natural)
        self.places = {name: place for place in in_order for name in self._life_names(place)}
        """The name in the table, by the name of each life."""

    def _alike_sheets(self, files: Sequence[Path]) -> list[list[tuple[Sheet, str]]]:
        """Read the files, and group their sheets by header."""
        groups, stated = defaultdict(list), self.stated
        told: dict[str, Any] = {"delimiter": stated.delimiter, "header_line": stated.header_line}
        told["is_measured"] = cache(self._is_measured)
        for path, name in file_names(self.root, files).items():
            try:
                sheets = read_sheets(path, _KNOWN, stated.decimal, **told)
            except InputError as error:
                self.errors.append((name, error))
                continue
            for sheet in [sheet for sheet in sheets if key(sheet.tab) == "runs"]:
                self.listed = [*self.listed, *entries_of(sheet, *self.spelling)]
            sheets = [with_plain_header(s) for s in sheets if key(s.tab) not in ("runs", "events")]
            for sheet in sheets:
                own = tab_name(sheet, name, len(files) > 1) if len(sheets) > 1 else name
                groups[likeness(sheet)].append((sheet, own))
        return list(groups.values())

    def _is_measured(self, heading: str) -> bool:
        if role := self.guide.given(heading).role:
            return role in (*SYMPTOMS, "feature", "value", "age")
        is_likely = suggest_role(heading).role in SYMPTOMS or re.fullmatch(VALUE, key(heading))
        return bool(is_likely) and not (is_label(heading) or fact_named(heading))

    def _described(
        self, groups: list[list[tuple[Sheet, str]]], earlier: Description, in_folder: bool
    ) -> list[Described]:
        """Describe each group of sheets.

        One that fails gets a second try, with the order of day and month that other files or
        earlier data have shown.
        """
        found, unclear = [], []
        for stack in (stacked(named, earlier.decimal) for named in groups):
            try:
                found.append(describe(stack, self.guide, in_folder))
            except InputError:
                unclear.append(stack)
        order = Time(day_first=_agreed({sheet.reading.day_first for sheet in found} - {None}))
        hints = Description(time=merged(order, replace(earlier.time, column=None)))
        guide = replace(self.guide, stated=self.stated.over(hints))
        for stack in unclear:
            try:
                found.append(describe(stack, guide, in_folder))
            except InputError as error:
                self.errors += [(name, error) for name in dict.fromkeys(stack.files)]
        return found

    def _check_columns(self) -> None:
        """Require a bearing, and each column that the user has listed."""
        if self.errors and not self.parts:
            raise min((error for _, error in self.errors), key=lambda e: isinstance(e, NoTable))
        columns = {h: c for sheet in self.sheets.values() for h, c in _columns(sheet).items()}
        names = [*columns, *(column.name or "" for column in columns.values())]
        for name in (*self.guide.features, *self.guide.operating):
            if not is_among(name, names):
                raise InputError(f"{self.root}: has no column {name}; it has {some(columns)}")
        if not self.parts:
            roles = [
                f"{heading} ({column.role}: {column.reason})" for heading, column in columns.items()
            ]
            raise InputError(
                f"{self.root}: has no column of numbers to use as a feature, among {some(roles)}",
                line='Heading = { role = "vibration" } # under [columns]',
            )

    def _entries(self) -> dict[str, list[Entry]]:
        """Return each name's rows in ``runs.csv``, or else a blank entry."""
        names = [*self.parts, *self.faults]
        by_key = {spelt(name): name for spelt in (key, str.casefold) for name in names}
        found = defaultdict(list)
        for entry in self.listed:
            given = entry.cells["folder"].removesuffix(".csv").removesuffix(".xlsx")
            # The table has the machine in the name, if several machines have such a bearing.
            if (machine := entry.cells.get("machine")) and (
                name := by_key.get(key(f"{machine} {given}"))
            ):
                found[name].append(replace(entry, name=name) if entry.name == given else entry)
            else:
                found[by_key.get(given.casefold()) or by_key.get(key(given), "")].append(entry)
        absent = [entry.name for entry in found.pop("", [])] + [
            *self.stated.bearings.keys() - names
        ]
        if absent:
            log.warning("%s: has no rows of %s, of which facts are stated", self.root, some(absent))
        is_judged = any(entry.is_judged for entries in found.values() for entry in entries)
        if is_judged and not self.stated.failed and (others := set(names) - set(found)):
            log.warning("Not in runs.csv, so taken as still running: %s", some(sorted(others)))
        return {name: found[name] or [Entry(name, self.root, omitted=is_judged)] for name in names}

    def _life_names(self, place: str) -> list[str]:
        """Only starts and ends, or ages beside times, call for a look at the rows."""
        entries = self.entries[place]
        if any(entry.bounds for entry in entries) or any(
            part.reading.bounds or part.reading.cells.keys() >= {"age_s", "wall"}
            for part in self.parts.get(place, ())
        ):
            with suppress(InputError):  # It is raised again when the bearing is opened.
                return list(self._samples(place).lives)
        return [entry.name for entry in entries]

    def _samples(self, place: str) -> Samples:
        if place not in self.parts:
            raise self.faults[place]
        return Samples(place, self.parts[place], self.entries[place], self.stated)

    def life(self, name: str) -> Life:
        """Return all that is recorded of a life."""
        return life_named(self._samples(self.places[name]), name)

    def table(self, name: str) -> tuple[FeatureTable, Entry]:
        """Return a life's feature table, with notes on all that was passed over, and its entry."""
        samples = self._samples(place := self.places[name])
        life = life_named(samples, name)
        table = feature_table(samples, life, self.matches[place], not self.guide.features)
        remarks = (text for part in samples.parts for text in self._remarks(part))
        notes = [*map(Skipped, dict.fromkeys(remarks))]
        for own, error in self.errors:
            if own not in self.faults or own == place:
                notes.append(Skipped(str(error), int(own in self.faults)))
        ignored = {
            h: why for part in samples.parts for h, why in self._ignored[part.reading].items()
        }
        return replace(table, skipped=(*table.skipped, *notes), ignored=ignored), life.entry

    @cached_property
    def _ignored(self) -> dict[object, dict[str, str]]:
        return {
            reading: {h: c.reason or "" for h, c in _columns(sheet).items() if c.role == "ignore"}
            for reading, sheet in self.sheets.items()
        }

    def _remarks(self, part: Part) -> Iterator[str]:
        """Name the columns, and the lines of a part's files, that belong to no bearing."""
        stack = part.reading.sheet
        if ignored := self._ignored[part.reading]:
            yield f"{stack.path}: not taken as features: {some(ignored, 20)}"
        if rows := self.sheets[part.reading].remarks:
            lost = Lost(np.concatenate(rows), "a total, a remark, or no bearing's row")
            yield lost.message(stack.place)
        for sheet in stack.holding(part.rows):
            yield from (f"{message}, and was passed over" for _, message in sheet.damaged[:20])
            yield from (f"{sheet.path}: passed over: {text[:60]!r}" for text in sheet.comments[:5])

    @cached_property
    def description(self) -> Description:
        """What was stated, with the suggestions on which all the files agree."""
        columns: dict[str, Column] = {}
        for sheet in self.sheets.values():
            for heading, column in _columns(sheet).items():
                if columns.setdefault(heading, column) != column:
                    columns[heading] = Column(reason="its meaning differs between the files")
        for heading, column in (*self.stated.columns.items(), *self.guide.remembered.items()):
            columns.setdefault(heading, column)
        suggested = Description(
            delimiter=_agreed({reading.sheet.delimiter or None for reading in self.sheets}),
            decimal=_agreed({reading.sheet.decimal for reading in self.sheets}),
            time=Time(day_first=_agreed({reading.day_first for reading in self.sheets})),
        )
        return replace(self.stated, columns=columns).over(None if self.errors else suggested)


def _columns(sheet: Described) -> dict[str, Column]:
    """Return the description of each heading, in the sheet's order, and then of each tag."""
    return {h: sheet.reading.columns[h] for h in sheet.reading.sheet.frame.columns} | sheet.tags


def _agreed(values: set[Any]) -> Any:
    return values.pop() if len(values) == 1 else None
