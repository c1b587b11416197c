"""All the tables at a path, described and read once for all their bearings."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from rulkit.core import FeatureTable, Skipped
from rulkit.core.names import key
from rulkit.core.roles import OPERATING, SYMPTOMS, suggest_role
from rulkit.data.checks import some
from rulkit.data.description import Column, Description, Time, column_line, merged
from rulkit.data.lives import Entry, Life, read_runs
from rulkit.data.lives.facts import fact_named
from rulkit.data.lives.runs import entries_of
from rulkit.data.matching import is_among, matched
from rulkit.data.table.describe import Described, describe
from rulkit.data.table.files import file_names, tab_name
from rulkit.data.table.guide import Guide
from rulkit.data.table.history import feature_table, life_named
from rulkit.data.table.samples import Samples
from rulkit.data.table.signals import by_bearing, signals_of
from rulkit.data.table.stack import likeness, stacked
from rulkit.data.table.structure import ANY_LABEL, VALUE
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
        self.parts, unused = by_bearing([s for sheet in sheets for s in signals_of(sheet)])
        self.unused = [
            f"{s.owner or s.file} {s.column.name}" for s in unused if s.column.role not in OPERATING
        ]
        self._check_columns()
        # The first bearing to have a name sets its unit.
        match = cache(partial(matched, known={}))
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
        groups, is_measured = defaultdict(list), cache(self._is_measured)
        spelling = self.stated.decimal, self.stated.delimiter, self.stated.header_line
        for path, name in file_names(self.root, files).items():
            try:
                sheets = read_sheets(path, _KNOWN, *spelling, is_measured=is_measured)
            except InputError as error:
                self.errors.append((name, error))
                continue
            for sheet in [sheet for sheet in sheets if key(sheet.tab) == "runs"]:
                self.listed = [*self.listed, *entries_of(sheet, *self.spelling)]
            sheets = [sheet for sheet in sheets if key(sheet.tab) not in ("runs", "events")]
            for sheet in sheets:
                own = tab_name(sheet, name, len(files) > 1) if len(sheets) > 1 else name
                groups[likeness(sheet)].append((sheet, own))
        return list(groups.values())

    def _is_measured(self, heading: str) -> bool:
        if role := self.guide.given(heading).role:
            return role in (*SYMPTOMS, "feature", "value", "age")
        is_likely = suggest_role(heading).role in SYMPTOMS or re.fullmatch(VALUE, key(heading))
        return bool(is_likely) and not (
            re.fullmatch(ANY_LABEL, key(heading)) or fact_named(heading)
        )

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
        columns = {h: c for sheet in self.sheets.values() for h, c in sheet.columns.items()}
        names = [*columns, *(column.name or "" for column in columns.values())]
        for name in (*self.guide.features, *self.guide.operating):
            if not is_among(name, names):
                raise InputError(f"{self.root}: has no column {name}; it has {some(columns)}")
        if not self.parts:
            roles = [f"{heading} ({c.role}: {c.reason})" for heading, c in columns.items()]
            raise InputError(
                f"{self.root}: has no column of numbers to use as a feature, among {some(roles)}",
                line=column_line([*columns][-1], role="vibration"),
            )

    def _entries(self) -> dict[str, list[Entry]]:
        """Return each name's rows in ``runs.csv``, or else a blank entry."""
        names = [*self.parts, *self.faults]
        by_key = {spelt(name): name for spelt in (key, str.casefold) for name in names}
        found = defaultdict(list)
        for entry in self.listed:
            given = re.sub(r"\.(csv|xlsx)$", "", entry.cells["folder"])
            # The table has the machine in the name, if several machines have such a bearing.
            if (machine := entry.cells.get("machine")) and (
                name := by_key.get(key(f"{machine} {given}"))
            ):
                found[name].append(replace(entry, name=name) if entry.name == given else entry)
            else:
                found[by_key.get(given.casefold()) or by_key.get(key(given), "")].append(entry)
        if (
            absent := {entry.name for entry in found.pop("", [])}
            | self.stated.bearings.keys() - names
        ):
            log.warning(
                "%s: has no rows of %s, of which facts are stated", self.root, some(sorted(absent))
            )
        is_judged = any(entry.is_judged for entries in found.values() for entry in entries)
        if is_judged and not self.stated.failed and (others := names - found.keys()):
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
        ignored = {
            h: why for p in samples.parts for h, why in self.sheets[p.reading].ignored.items()
        }
        skipped = (*table.skipped, *dict.fromkeys(self._notes(place)))
        return replace(table, skipped=skipped, ignored=ignored), life.entry

    def _notes(self, place: str) -> Iterator[Skipped]:
        """Name the columns, the lines and the files near a bearing that were passed over."""
        for part in self.parts[place]:
            yield from self.sheets[part.reading].notes
            stack = part.reading.sheet
            for sheet in stack.sheets[
                stack.sheet_of_row[part.rows[0]] : stack.sheet_of_row[part.rows[-1]] + 1
            ]:
                yield from (Skipped(f"{text}, and was passed over") for text in sheet.damaged[:20])
                for text in sheet.comments[:5]:
                    yield Skipped(f"{sheet.path}: passed over: {text[:60]!r}")
        if self.unused:
            yield Skipped(
                f"{self.root}: passed over, as no bearing's: {some(self.unused)}. To judge one,"
                ' give it role = "vibration" or a bearing under [columns]'
            )
        for name, error in self.errors:
            if name not in self.faults or name == place:
                yield Skipped(str(error), int(name in self.faults))

    @cached_property
    def description(self) -> Description:
        """What was stated, with the suggestions on which all the files agree."""
        columns: dict[str, Column] = {}
        for sheet in self.sheets.values():
            for heading, column in sheet.columns.items():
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


def _agreed(values: set[Any]) -> Any:
    return values.pop() if len(values) == 1 else None
