"""All the tables at a path, described and read once for all their bearings."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from rulkit.core import FeatureTable, Skipped
from rulkit.core.names import key
from rulkit.core.roles import OPERATING, SYMPTOMS, suggest_role
from rulkit.data.checks import some
from rulkit.data.description import Column, Description, Time
from rulkit.data.lives import Entry, read_runs
from rulkit.data.lives.facts import fact_named, spelt_alike
from rulkit.data.lives.runs import entries_of, runs_file
from rulkit.data.matching import Known, Match, is_among, matched
from rulkit.data.table.columns import Guide
from rulkit.data.table.files import file_names, tab_name, table_files
from rulkit.data.table.history import History
from rulkit.data.table.parts import Described, Part
from rulkit.data.table.reshape import likeness, stacked, with_plain_header
from rulkit.data.table.structure import is_label
from rulkit.errors import InputError
from rulkit.io.disk import natural, stamp
from rulkit.io.header import NoTable
from rulkit.io.sheet import Sheet, read_sheets

log = logging.getLogger(__name__)
_KNOWN = (
    *("bearing", "age_s", "timestamp", "age", "time", "date", "datetime", "tag", "value"),
    *("bearing_id", "machine", "asset", "failed", "condition", "time_stamp", "date_time"),
)
"""Headings that help to find a table's header."""
_DRIVE = r"(^|_)(motor|drive|vfd|shaft|line|machine|process|plc|scada|sensor|speed|load|operating)$"
_HOUSING = r"(?<=.)_(bearing|oil|temp\w*)$"
"""After a machine's name, these words name no bearing of its own."""


class State(NamedTuple):
    """All that the result depends on, besides the source's own settings."""

    stated: Description
    files: list[Path]
    stamps: list[str]


def state_of(root: Path, stated: Description) -> State:
    """Look at the files at a path, without reading them."""
    if not (files := table_files(root)):
        raise InputError(f"{root}: holds no CSV, Excel or Parquet table")
    runs = runs_file(root if root.is_dir() else root.parent)
    return State(stated, files, [stamp(path) for path in (*files, runs) if path])


class Catalog:
    """The bearings at a path. A file that cannot be read costs only the one it is named after."""

    def __init__(
        self,
        root: Path,
        state: State,
        remembered: Description | None,
        features: Sequence[object] | None,
        operating: Sequence[object] | None,
    ) -> None:
        self.root, self.state, self.remembered = root, state, remembered or Description()
        self.stated = state.stated.over(self.remembered.lasting())
        lists = ([*map(str, names or ())] for names in (features, operating))
        self.guide = Guide(self.stated, self.remembered.columns, *lists)
        self.spelling = self.stated.time.day_first, self.stated.time.format
        self.listed = read_runs(root if root.is_dir() else root.parent, *self.spelling) or []
        self.errors: list[tuple[str, InputError]] = []
        self.sheets = self._described(self._alike_sheets())
        self.parts = self._by_bearing([part for sheet in self.sheets for part in sheet.parts()])
        if not self.parts:
            raise min(
                [e for _, e in self.errors] or [self._no_bearing()],
                key=lambda e: isinstance(e, NoTable),
            )
        self._check_lists()
        self.matches = self._matches()
        by_file = not all(
            sheet.structure.having("machine", "bearing", "point") for sheet in self.sheets
        )
        self.faults = {n: e for n, e in self.errors[::-1] if by_file and not isinstance(e, NoTable)}
        self.entries = self._entries()
        self.places = {
            name: place
            for place in sorted(self.entries, key=natural)
            for name in self._life_names(place)
        }
        """The name in the table, by the name of each life."""

    def _alike_sheets(self) -> list[list[tuple[Sheet, str]]]:
        """Read the files, and group their sheets by header."""
        groups, stated = defaultdict(list), self.stated
        told = {"delimiter": stated.delimiter, "header_line": stated.header_line}
        for path, name in file_names(self.root, self.state.files).items():
            try:
                sheets = read_sheets(
                    path, _KNOWN, stated.decimal, is_measured=self._is_measured, **told
                )  # type: ignore[arg-type]
            except InputError as error:
                self.errors.append((name, error))
                continue
            for sheet in [sheet for sheet in sheets if key(sheet.tab) == "runs"]:
                self.listed = [*self.listed, *entries_of(sheet, *self.spelling)]
            sheets = [sheet for sheet in sheets if key(sheet.tab) not in ("runs", "events")]
            for sheet in sheets:
                own = tab_name(sheet, name, len(self.state.files) > 1) if len(sheets) > 1 else name
                groups[likeness(table := with_plain_header(sheet))].append((table, own))
        return list(groups.values())

    def _is_measured(self, heading: str) -> bool:
        role = self.guide.given(heading).role
        if role is None and not (is_label(heading) or fact_named(heading)):
            role = "value" if key(heading) == "value" else suggest_role(heading).role
            return role in ("value", *SYMPTOMS)
        return role in ("value", "age", *SYMPTOMS, "feature")

    def _described(self, groups: list[list[tuple[Sheet, str]]]) -> list[Described]:
        """Describe each group. What one leaves open may be settled by another, or by earlier data."""
        found, unclear, in_folder = [], [], len(self.state.files) > 1
        for named in groups:
            try:
                found.append(Described(stacked(named), self.guide, in_folder))
            except InputError:
                unclear += named
        orders = {sheet.reading.times.day_first for sheet in found} - {None}
        hints = Description(time=Time(day_first=orders.pop() if len(orders) == 1 else None))
        hints = hints.over(Description(time=replace(self.remembered.time, column=None)))
        guide = replace(self.guide, stated=self.stated.over(hints))
        for sheet, name in unclear:
            sheet = replace(sheet, given_decimal=sheet.given_decimal or self.remembered.decimal)
            try:
                found.append(Described(stacked([(sheet, name)]), guide, in_folder))
            except InputError as error:
                self.errors.append((name, error))
        return found

    def _no_bearing(self) -> InputError:
        reasons = [f"{h} ({why})" for sheet in self.sheets for h, why in sheet.ignored.items()]
        return InputError(
            f"{self.root}: has no column of numbers to use as a feature; left out: {some(reasons) or 'none'}",
            line='"Heading" = {role = "vibration"} under [columns]',
        )

    def _by_bearing(self, parts: Sequence[Part]) -> dict[str, list[Part]]:
        """Give each bearing its own parts, and the speed, load and the like of its machine."""
        sizes: Counter[str] = Counter()
        for part in parts:
            sizes[part.owner] += len(part.rows)
        usual = spelt_alike(sizes)
        parts = [part._replace(owner=usual[part.owner]) for part in parts]
        scopes = _scopes([part for part in parts if part.is_own])
        files = {part.file for part in parts if part.is_own}
        # What no bearing takes is one itself, unless it is an unknown number beside real symptoms.
        for index, part in enumerate(parts):
            roles = {column.role for column in part.columns}
            if "temperature" in roles or ("feature" in roles and part.file not in files):
                parts[index] = part._replace(is_own=part.is_own or not _takers(part, scopes))
        scopes = _scopes([part for part in parts if part.is_own])
        found: dict[str, dict[int, Part]] = defaultdict(dict)
        for part in sorted(parts, key=lambda part: not part.is_own):
            for name in [part.owner] if part.is_own else _takers(part, scopes):
                # The columns of the same rows of a sheet stay together.
                first = found[name].setdefault(id(part.rows), part)
                found[name][id(part.rows)] = first._replace(
                    columns={**part.columns, **first.columns}
                )
        return {name: list(own.values()) for name, own in found.items()}

    def _check_lists(self) -> None:
        has = {c.name for parts in self.parts.values() for part in parts for c in part.columns}
        headings = [heading for sheet in self.sheets for heading in sheet.columns]
        for name in (*self.guide.features, *self.guide.operating):
            if not is_among(name, (*has, *headings)):
                raise InputError(f"{self.root}: has no column {name}; it has {some(headings)}")

    def _matches(self) -> dict[str, dict[Known, Match]]:
        """Name each bearing's columns. The first to have a name sets its unit."""
        units: dict[str, str] = {}
        kinds = {
            n: tuple({c: 0 for p in parts for c in p.columns}) for n, parts in self.parts.items()
        }
        matches = {columns: matched(columns, units) for columns in dict.fromkeys(kinds.values())}
        return {name: matches[columns] for name, columns in kinds.items()}

    def _entries(self) -> dict[str, list[Entry]]:
        """Return each name's rows in ``runs.csv``, or else a blank entry."""
        names = [*self.parts, *self.faults]
        by_key = {
            spelt(name): name for spelt in (key, str.casefold) for name in names if self.listed
        }
        found = defaultdict(list)
        for entry in self.listed:
            given = entry.cells["folder"].removesuffix(".csv").removesuffix(".xlsx")
            if name := by_key.get(key(f"{entry.cells.get('machine') or '?x'} {given}")):
                found[name].append(replace(entry, name=name) if entry.name == given else entry)
            else:
                found[by_key.get(given.casefold()) or by_key.get(key(given), "")].append(entry)
        absent = [entry.name for entry in found.pop("", [])]
        if absent := absent + [name for name in self.state.stated.bearings if name not in names]:
            log.warning("%s: has no rows of %s, of which facts are stated", self.root, some(absent))
        is_judged = any(entry.is_judged for entries in found.values() for entry in entries)
        if is_judged and not self.stated.failed and (others := set(names) - set(found)):
            log.warning("Not in runs.csv, so taken as still running: %s", some(sorted(others)))
        return {name: found[name] or [Entry(name, self.root, omitted=is_judged)] for name in names}

    def _life_names(self, place: str) -> list[str]:
        """Only starts and ends, or ages beside times, call for a look at the rows."""
        readings = {part.reading for part in self.parts.get(place, ())}
        if any(entry.bounds for entry in self.entries[place]) or any(
            reading.bounds or (reading.step_s and reading.structure.having("time"))
            for reading in readings
        ):
            with suppress(InputError):  # It is raised again when the bearing is opened.
                return list(self._history(place).lives)
        return [entry.name for entry in self.entries[place]]

    def _history(self, place: str) -> History:
        if place not in self.parts:
            raise self.faults[place]
        return History(
            place, self.parts[place], self.matches[place], self.entries[place], self.stated
        )

    def history(self, name: str) -> History:
        """Return all that was logged at the place of this life."""
        return self._history(self.places[name])

    def table(self, name: str) -> tuple[FeatureTable, Entry]:
        """Return a life's feature table, with notes on all that was passed over, and its entry."""
        history = self.history(name)
        table = history.table(entry := history.entry(name), not self.guide.features)
        readings = {part.reading for part in history.parts}
        sheets = [sheet for sheet in self.sheets if sheet.reading in readings]
        remarks = [remark for sheet in sheets for remark in sheet.remarks]
        remarks += [
            r for p in history.parts for s in p.reading.sheet.holding(p.rows) for r in _remarks(s)
        ]
        notes = [*map(Skipped, dict.fromkeys(remarks))]
        for own, error in self.errors:
            if own not in self.faults or own == history.name:
                notes.append(Skipped(str(error), int(own in self.faults)))
        ignored = {heading: why for sheet in sheets for heading, why in sheet.ignored.items()}
        return replace(table, skipped=(*table.skipped, *notes), ignored=ignored), entry

    @cached_property
    def description(self) -> Description:
        """What was stated, with the suggestions on which all the files agree."""
        columns: dict[str, Column] = {}
        for sheet in self.sheets:
            for heading, column in sheet.columns.items():
                if columns.setdefault(heading, column) != column:
                    columns[heading] = Column(reason="its meaning differs between the files")
        files = [sheet.sheet for sheet in self.sheets]
        suggested = Description(
            delimiter=_agreed({sheet.delimiter or None for sheet in files}),
            decimal=_agreed({sheet.decimal for sheet in files}) if not self.errors else None,
            time=Time(day_first=_agreed({sheet.reading.times.day_first for sheet in self.sheets})),
        )
        earlier = {
            h: c
            for h, c in (self.remembered.columns | self.stated.columns).items()
            if h not in columns
        }
        return replace(self.stated, columns=columns | earlier).over(suggested)


def _agreed(values: set) -> object:  # type: ignore[type-arg]
    return values.pop() if len(values) == 1 else None


def _scopes(parts: Sequence[Part]) -> dict[str, dict[str, None]]:
    """Return the bearings under each name: their own, its beginnings, their machine and file."""
    scopes: dict[str, dict[str, None]] = defaultdict(dict)
    bearings = {key(part.owner) for part in parts}
    for name, machine, file in dict.fromkeys((p.owner, p.machine, p.file) for p in parts):
        starts = {key(name)[: gap.start()] for gap in re.finditer(r"_(?!\d+$)", key(name))}
        for scope in {key(name), key(machine), key(file), "", *starts - bearings}:
            scopes[scope][name] = None
    return scopes


def _takers(part: Part, scopes: dict[str, dict[str, None]]) -> list[str]:
    """Return the bearings that share a part which is no bearing's own.

    The speed of ``P1.motor`` is that of all of ``P1``. One that names no machine is everyone's.
    """
    owner = re.sub(_HOUSING, "", key(part.owner))
    if all(column.role in OPERATING for column in part.columns):
        owner = re.sub(_DRIVE, "", owner)
    return list(scopes.get(owner) or scopes.get(key(part.owner), ()))


def _remarks(sheet: Sheet) -> Iterator[str]:
    """Name the damaged lines and the closing comments of a file."""
    yield from (f"{message}, and was passed over" for _, message in sheet.damaged[:5])
    if len(sheet.damaged) > 5:
        yield f"{sheet.path}: {len(sheet.damaged)} lines are damaged"
    yield from (f"{sheet.path}: passed over: {text[:60]!r}" for text in sheet.comments[:5])
