"""Cutting a described sheet into signals, and giving each bearing its own and its machine's."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from rulkit.core import units
from rulkit.core.names import feature_name, key
from rulkit.core.roles import OPERATING, SYMPTOMS
from rulkit.data.description import Column
from rulkit.data.lives.facts import spelt_alike
from rulkit.data.matching import Known
from rulkit.data.table.describe import FILE, Described, Group
from rulkit.data.table.measures import FEATURES
from rulkit.data.table.points import split_point
from rulkit.data.table.reading import Reading

_MEASURED = (*FEATURES, *OPERATING)
_DRIVE = r"(^|_)(motor|drive|vfd|shaft|line|machine|process|plc|scada|sensor|speed|load|operating)$"
_HOUSING = r"(?<=.)_(bearing|oil|temp\w*)$"
"""After a machine's name, these words name no bearing of its own."""


class Signal(NamedTuple):
    """One column in some rows of a sheet."""

    reading: Reading
    rows: np.ndarray
    heading: str
    column: Known
    owner: str
    """Empty if only the file's name says whose it is."""
    machine: str
    file: str
    makes_a_bearing: bool
    """Whether its owner is a bearing, if it belongs to no other."""


class Part(NamedTuple):
    """Those of a bearing's signals that stand in the same rows of a sheet."""

    reading: Reading
    rows: np.ndarray
    machine: str
    is_own: bool
    """Whether these rows are the bearing's rows. If not, their values are joined to those."""
    columns: dict[Known, str]
    """The heading under which each stands."""

    def values(self, column: Known) -> np.ndarray:
        """Return a column's values in all the rows of the sheet."""
        return self.reading.values(self.columns[column], column.role in OPERATING)


def signals_of(sheet: Described) -> Iterator[Signal]:
    """Cut a sheet up as its description says."""
    reading, is_sparse = sheet.reading, _is_sparse(sheet.reading)
    has_symptoms = any(column.role in SYMPTOMS for column in sheet.columns.values())
    measured = cache(lambda tag, axis: list(_measured(sheet, tag, axis)))
    for group, name, axis in _named(sheet.groups):
        for heading, column, place in measured(group.tag, axis):
            rows = group.rows
            if is_sparse:
                rows = rows[~np.isnan(reading.values(heading, column.role in OPERATING)[rows])]
            owner = f"{name} {place.bearing or place.machine or ''}".replace(FILE, group.file)
            machine = group.machine or (place.machine or "").replace(FILE, group.file)
            # Beside known symptoms, an unknown number makes no bearing by itself.
            roles = FEATURES if place.bearing or group.bearing or not has_symptoms else SYMPTOMS
            if len(rows):
                names = owner.strip(), machine, group.file
                yield Signal(reading, rows, heading, column, *names, column.role in roles)


def _measured(sheet: Described, tag: str, axis: str) -> Iterator[tuple[str, Known, Column]]:
    """Yield each heading of a tag's rows, or of a wide table's, with what and whose it is."""
    columns = sheet.reading.columns
    if tag and sheet.tags[tag].role not in _MEASURED:
        return
    for heading in columns.having(*_MEASURED) + columns.having("value")[:1]:
        place = sheet.tags.get(tag, columns[heading])
        label, column = (
            (tag, place) if columns[heading].role == "value" else (heading, columns[heading])
        )
        name = column.name or feature_name(label)
        if axis and column.role not in OPERATING:
            name = f"{axis}_{name}"
        elif column.inverted is not None:
            name = "stopped" if column.inverted else "running"
        yield heading, Known(name, units.canonical(column.unit or ""), column.role or ""), place


def _named(groups: Sequence[Group]) -> Iterator[tuple[Group, str, str]]:
    """Yield each group with the name that its labels give it, and with its axis.

    A machine's name goes before a bearing's only if that is in use on several machines, and a
    measuring point's follows its machine's only if that has several.
    """
    cells = {group.point for group in groups}
    points = {cell: split_point(cell, cells) for cell in cells}
    machines = Counter(b for _, b in {(g.machine.lower(), g.bearing.lower()) for g in groups})
    places = Counter(m for m, _ in {(g.machine, points[g.point][0]) for g in groups})
    for group in groups:
        (place, axis), words = points[group.point], [group.bearing]
        if not group.bearing or machines[group.bearing.lower()] > 1:
            words.insert(0, group.machine)
        if not group.machine or places[group.machine] > 1:
            words.append(place)
        yield group, " ".join(filter(None, words)), key(f"{axis} {group.axis}")


def _is_sparse(reading: Reading) -> bool:
    """Whether each tag has a column, but rows of its own."""
    cells = reading.sheet.frame[reading.columns.having(*_MEASURED)]
    if cells.width < 2 or reading.columns.having("machine", "bearing", "point", "tag"):
        return False
    return all(cells.null_count().row(0)) and 2 * len(cells.drop_nulls()) < len(cells)


def by_bearing(signals: Sequence[Signal]) -> tuple[dict[str, list[Part]], list[Signal]]:
    """Return each bearing's parts, and the signals that belong to no bearing.

    Vibration makes its owner a bearing. A temperature or another feature goes to the bearings of
    its owner, and makes a bearing only if there are none. Operating data never makes one.
    A signal that stands beside its owner's own stays with that bearing alone, unless it is the
    operating data of a whole file.
    """
    sizes: Counter[str] = Counter()
    for signal in signals:
        sizes[signal.owner or signal.file] += len(signal.rows)
    usual, unused = spelt_alike(sizes), []
    leaders: set[tuple[str, str, str]] = set()
    parts: dict[str, dict[int, Part]] = defaultdict(dict)
    for _, ranked in groupby(sorted(signals, key=_rank), _rank):
        scopes = _scopes(leaders)
        for signal in ranked:
            owner = usual[signal.owner or signal.file]
            is_beside = id(signal.rows) in parts.get(owner, ())
            is_common = not signal.owner and signal.column.role in OPERATING
            takers = {owner} if is_beside and not is_common else _takers(signal, scopes)
            if is_own := not takers and signal.makes_a_bearing:
                takers = {owner}
                leaders.add((owner, signal.machine, signal.file))
            elif not takers:
                unused.append(signal)
            for name in takers:
                part = Part(signal.reading, signal.rows, signal.machine, is_own, {})
                parts[name].setdefault(id(part.rows), part).columns[signal.column] = signal.heading
    return {name: list(own.values()) for name, own in parts.items()}, unused


def _rank(signal: Signal) -> tuple[bool, bool]:
    return not signal.makes_a_bearing, signal.column.role not in ("vibration", "shape")


def _scopes(places: set[tuple[str, str, str]]) -> dict[str, set[str]]:
    """Return the bearings under each name: their own and its beginnings, their machine and file."""
    scopes: dict[str, set[str]] = defaultdict(set)
    bearings = {key(name) for name, _, _ in places}
    for name, machine, file in places:
        # The start of "pump 2" names no machine, and nor does the name of another bearing.
        starts = {key(name)[: gap.start()] for gap in re.finditer(r"_(?!\d+$)", key(name))}
        for scope in {key(name), key(machine), f"in {file}", "", *{key(file), *starts} - bearings}:
            scopes[scope].add(name)
    return scopes


def _takers(signal: Signal, scopes: dict[str, set[str]]) -> set[str]:
    """Return the bearings that share a signal.

    The speed of ``P1.motor`` is that of all of ``P1``. One that names no machine applies to all.
    """
    if not signal.owner and (in_file := scopes.get(f"in {signal.file}")):
        return in_file
    owner = re.sub(_HOUSING, "", name := key(signal.owner or signal.file))
    if signal.column.role in OPERATING:
        owner = re.sub(_DRIVE, "", owner)
    return scopes.get(owner) or scopes.get(name, set())
