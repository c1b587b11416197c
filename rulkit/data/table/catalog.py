"""All the tables at a path, described and read once for all their bearings."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cache, partial
from operator import attrgetter
from pathlib import Path
from typing import Any

from rulkit.core import FeatureTable, Skipped
from rulkit.core.names import key, stem
from rulkit.core.roles import SYMPTOMS, suggest_role
from rulkit.data.description import Column, Description, Time, column_line, merged
from rulkit.data.lives.entry import Entry, warn_if_unsaid
from rulkit.data.lives.runs import entries_of, read_runs
from rulkit.data.matching import matched
from rulkit.data.table.assembly import feature_table
from rulkit.data.table.files import file_names, tab_name
from rulkit.data.table.guide import Guide
from rulkit.data.table.headings import plain, whole_headings
from rulkit.data.table.history import History
from rulkit.data.table.reading import Reading
from rulkit.data.table.signals import by_bearing, signals_of
from rulkit.data.table.structure import VALUE
from rulkit.errors import InputError, some
from rulkit.io.disk import natural
from rulkit.io.header import NoTable
from rulkit.io.sheet import Sheet, TextFile, open_table, read_texts

log = logging.getLogger(__name__)
_KNOWN = (
    "bearing", "age_s", "timestamp", "age", "time", "date", "datetime", "tag", "value",
    "bearing_id", "machine", "asset", "failed", "condition", "time_stamp", "date_time",
)  # fmt: skip
"""Headings that help to find a table's header."""


class Catalog:
    """The bearings at a path. A file that cannot be read costs only the one it is named after."""

    def __init__(self, root: Path, files: Sequence[Path], guide: Guide) -> None:
        self.root = root
        self.guide = guide
        self.stated = guide.stated
        self.listed = read_runs(root if root.is_dir() else root.parent, self.stated.time.day_first)
        self.names = file_names(root, files)
        self.readings: list[Reading] = []
        self.errors: dict[Path, InputError] = {}
        if unclear := self._read(self._sheets(), guide):
            # The other files or earlier data may show how these spell their dates and numbers.
            order = Time(day_first=_agreed({one.day_first for one in self.readings} - {None}))
            hints = merged(order, guide.earlier.time)
            guide = copy(guide)
            guide.stated = self.stated.over(Description(time=hints))
            for sheet, _, error in self._read(unclear, guide):
                self.errors |= dict.fromkeys(sheet.paths, error)
        self.parts, self.unused = by_bearing([s for one in self.readings for s in signals_of(one)])
        self._check_columns()
        match = cache(partial(matched, known={}))  # The first bearing to have a name sets its unit.
        self.matches = {
            name: match(tuple(known for part in parts for known, _ in part.columns.values()))
            for name, parts in self.parts.items()
        }
        by_file = not all(one.shape.having("machine", "bearing", "point") for one in self.readings)
        self.faults = {
            self.names[path]: error
            for path, error in self.errors.items()
            if by_file and not isinstance(error, NoTable)
        }
        self.entries = self._entries()
        in_order = sorted(self.entries, key=natural)
        self.places = {name: place for place in in_order for name in self._life_names(place)}
        """The name in the table, by the name of each life."""

    def _read(
        self, sheets: Iterable[Any], guide: Guide
    ) -> list[tuple[Sheet, list[str], InputError]]:
        """Read each sheet, and return those that cannot be read, with the cause."""
        unclear = []
        for sheet, names, *_ in sheets:
            try:
                self.readings.append(Reading(plain(sheet), names, guide, len(self.names) > 1))
            except InputError as error:
                decimal = sheet.given_decimal or guide.earlier.decimal
                unclear.append((replace(sheet, given_decimal=decimal), names, error))
        return unclear

    def _sheets(self) -> Iterator[tuple[Sheet, list[str]]]:
        """Yield the sheets, each with the name of the machine in each of its files."""
        stated = self.stated
        alike: dict[object, dict[Path, TextFile]] = defaultdict(dict)
        for path, name in self.names.items():
            try:
                found = open_table(
                    path, _KNOWN, stated.decimal, stated.delimiter, stated.header_line
                )
            except InputError as error:
                self.errors[path] = error
                continue
            if isinstance(found, TextFile):
                layout = found.layout
                marks = layout.delimiter, layout.decimal, layout.header.height
                alike[whole_headings(layout.header), marks][path] = found
                continue
            sheets = [sheet for sheet in found if key(sheet.tab) not in ("runs", "events")]
            for sheet in found:
                if key(sheet.tab) == "runs":
                    self.listed += entries_of(sheet, stated.time.day_first)
                elif sheet in sheets:
                    own = tab_name(sheet, name, len(self.names) > 1) if len(sheets) > 1 else name
                    yield sheet, [own]
        for form in list(alike):  # Each text is freed once it is read.
            yield from self._joined(alike.pop(form))

    def _joined(self, files: dict[Path, TextFile]) -> list[tuple[Sheet, list[str]]]:
        """Read files that are alike as one. If that fails, find the file at fault."""
        try:
            return [(read_texts(files, self._is_measured), [self.names[path] for path in files])]
        except InputError as error:
            if len(files) > 1:
                return [one for path in files for one in self._joined({path: files[path]})]
            self.errors[min(files)] = error
            return []

    def _is_measured(self, heading: str) -> object:
        role = self.guide.given(heading).role or suggest_role(heading).role
        return role in (*SYMPTOMS, "value", "age") or re.fullmatch(VALUE, key(heading))

    def _check_columns(self) -> None:
        """Require a bearing, and each column that the user has listed."""
        if self.errors and not self.parts:
            raise min(self.errors.values(), key=lambda error: isinstance(error, NoTable))
        columns = {h: column for one in self.readings for h, column in one.columns.items()}
        names = [*columns, *(column.name or "" for column in columns.values())]
        for name in self.guide.listed.keys() - map(stem, names):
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
        absent = self.stated.bearings.keys() - names
        for entry in self.listed:
            given = re.sub(r"\.(csv|xlsx)$", "", entry.cells["folder"])
            # The table has the machine in the name, if several machines have such a bearing.
            whole = "machine" in entry.cells and by_key.get(
                key(f"{entry.cells['machine']} {given}")
            )
            if name := whole or by_key.get(given.casefold()) or by_key.get(key(given)):
                own = name if entry.name == given else entry.name
                found[name].append(replace(entry, name=own, tag=name))
            else:
                absent.add(entry.name)
        if absent:
            log.warning("%s: has no rows of %s, of which facts are stated", self.root, some(absent))
        is_judged = any(entry.is_judged for entries in found.values() for entry in entries)
        if is_judged and not self.stated.failed and (others := names - found.keys()):
            log.warning("Not in runs.csv, so taken as still running: %s", some(sorted(others)))
        return {n: found[n] or [Entry(n, self.root, omitted=is_judged, tag=n)] for n in names}

    def _life_names(self, place: str) -> list[str]:
        """Only starts and ends, or ages beside times, call for a look at the rows."""
        entries = self.entries[place]
        readings = [part.reading for part in self.parts.get(place, ())]
        has_both = any(one.cells.keys() >= {"age_s", "wall"} for one in readings)
        if has_both or any(map(attrgetter("bounds"), [*entries, *readings])):
            with suppress(InputError):  # It is raised again when the bearing is opened.
                return list(self.history(place).lives)
        return [entry.name for entry in entries]

    def history(self, place: str) -> History:
        """Return the samples under one name of the table."""
        if place not in self.parts:
            raise self.faults[place]
        return History(
            place, self.parts[place], self.entries[place], self.stated, self.matches[place]
        )

    def table(self, name: str) -> FeatureTable:
        """Return a life's feature table, with notes on all that was passed over."""
        history = self.history(place := self.places[name])
        life = history.life(name)
        warn_if_unsaid(life.entry, self.stated.failed, self.root)
        return feature_table(history, life, [*self._notes(place)])

    def _notes(self, place: str) -> Iterator[Skipped]:
        """Name the columns, the lines and the files near a bearing that were passed over."""
        for part in self.parts[place]:
            yield from map(Skipped, part.reading.notes)
            sheet = part.reading.sheet
            if notes := (*sheet.damaged, *sheet.comments):
                files = tuple(str(sheet.paths[file]) for file in set(sheet.file_of(part.rows)))
                yield from (Skipped(note) for note in notes if note.startswith(files))
        if self.unused:
            yield Skipped(
                f"{self.root}: passed over, as no bearing's: {some(self.unused)}. To judge one,"
                ' give it role = "vibration" or a bearing under [columns]'
            )
        for path, error in self.errors.items():
            if (name := self.names[path]) not in self.faults or name == place:
                yield Skipped(str(error), int(name in self.faults))

    def description(self) -> Description:
        """Return what was stated, with the suggestions on which all the files agree."""
        columns: dict[str, Column] = {}
        for reading in self.readings:
            for heading, column in reading.columns.items():
                if columns.setdefault(heading, column) != column:
                    columns[heading] = Column(reason="its meaning differs between the files")
        for heading, column in (*self.stated.columns.items(), *self.guide.earlier.columns.items()):
            columns.setdefault(heading, column)
        suggested = Description(
            delimiter=_agreed({reading.sheet.delimiter or None for reading in self.readings}),
            decimal=_agreed({reading.sheet.decimal for reading in self.readings}),
            time=Time(day_first=_agreed({reading.day_first for reading in self.readings})),
        )
        return replace(self.stated, columns=columns).over(None if self.errors else suggested)


def _agreed(values: set[Any]) -> Any:
    return values.pop() if len(values) == 1 else None
