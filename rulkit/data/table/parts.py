"""Cutting a described sheet into the rows and columns of each bearing."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rulkit.core import units
from rulkit.core.names import feature_name, key
from rulkit.core.roles import OPERATING, SYMPTOMS
from rulkit.data.description import Column
from rulkit.data.lives.facts import spelt_alike
from rulkit.data.matching import Known
from rulkit.data.table.columns import FEATURES
from rulkit.data.table.describe import FILE, Described, Group
from rulkit.data.table.points import split_point
from rulkit.data.table.reading import Reading

_DRIVE = r"(^|_)(motor|drive|vfd|shaft|line|machine|process|plc|scada|sensor|speed|load|operating)$"
_HOUSING = r"(?<=.)_(bearing|oil|temp\w*)$"
"""After a machine's name, these words name no bearing of its own."""


class Part(NamedTuple):
    """Rows of one sheet that have the same owner and the same columns."""

    reading: Reading
    rows: np.ndarray
    columns: dict[Known, str]
    """The heading under which each stands."""
    owner: str
    machine: str
    file: str
    is_own: bool
    """Whether it makes its owner a bearing. If not, it goes to the owner's bearings."""

    def has(self, *roles: str) -> bool:
        """Whether any of its columns has one of these roles."""
        return any(column.role in roles for column in self.columns)


def parts_of(sheet: Described) -> Iterator[Part]:
    """Cut a sheet up as its description says."""
    reading, plans = sheet.reading, {}
    described = (*reading.columns.values(), *sheet.tags.values())
    has_symptoms, is_sparse = any(c.role in SYMPTOMS for c in described), _is_sparse(reading)
    for group, name, axis in _named(sheet.groups):
        if (group.tag, axis) not in plans:
            plans[group.tag, axis] = _by_owner(sheet, group.tag, axis)
        for (bearing, machine), columns in plans[group.tag, axis].items():
            owner = f"{name} {bearing or machine}".replace(FILE, group.file).strip() or group.file
            of_machine = group.machine or machine.replace(FILE, group.file)
            part = Part(reading, group.rows, columns, owner, of_machine, group.file, False)
            # Beside known symptoms, an unknown number makes no bearing by itself.
            own_roles = FEATURES if bearing or group.bearing or not has_symptoms else SYMPTOMS
            part = part._replace(is_own=part.has(*own_roles))
            yield from _by_column(part) if is_sparse else [part]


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


def _by_owner(sheet: Described, tag: str, axis: str) -> dict[tuple[str, str], dict[Known, str]]:
    """Return the columns of a tag's rows, or of a wide table's, by their bearing and machine."""
    columns, tagged = sheet.reading.columns, sheet.tags.get(tag, Column("feature"))
    if tagged.role not in (*FEATURES, *OPERATING):
        return {}
    measured = [(h, h, columns[h]) for h in columns.having(*FEATURES, *OPERATING)]
    measured += [(heading, tag, tagged) for heading in columns.having("value")[:1]]
    owners: dict[tuple[str, str], dict[Known, str]] = defaultdict(dict)
    for heading, label, column in measured:
        name, owner = column.name or feature_name(label), tagged if tag else column
        if axis and column.role not in OPERATING:
            name = f"{axis}_{name}"
        elif column.inverted is not None:
            name = "stopped" if column.inverted else "running"
        known = Known(name, units.canonical(column.unit or ""), column.role or "")
        owners[owner.bearing or "", owner.machine or ""][known] = heading
    return owners


def _is_sparse(reading: Reading) -> bool:
    """Whether each tag has a column, but rows of its own."""
    cells = reading.sheet.frame[reading.columns.having(*FEATURES, *OPERATING)]
    if cells.width < 2 or reading.columns.having("machine", "bearing", "point", "tag"):
        return False
    return all(cells.null_count().row(0)) and 2 * len(cells.drop_nulls()) < len(cells)


def _by_column(part: Part) -> Iterator[Part]:
    for column, heading in part.columns.items():
        values = part.reading.values(heading, column.role in OPERATING)[part.rows]
        if len(rows := part.rows[~np.isnan(values)]):
            is_own = part.is_own and column.role not in OPERATING
            yield part._replace(rows=rows, columns={column: heading}, is_own=is_own)


def by_bearing(parts: Sequence[Part]) -> dict[str, list[Part]]:
    """Give each bearing its own parts, and the speed, temperature and the like of its machine."""
    sizes: Counter[str] = Counter()
    for part in parts:
        sizes[part.owner] += len(part.rows)
    usual, vibrating = spelt_alike(sizes), _scopes(p for p in parts if p.has("vibration", "shape"))
    own, shared = [], []
    for part in parts:
        if part.is_own and (part.has("vibration", "shape") or not _takers(part, vibrating)):
            own.append(part)
        else:
            shared.append(part._replace(is_own=False))
    scopes = _scopes(own) if shared else {}
    found: dict[str, dict[int, Part]] = defaultdict(dict)
    for part in own + shared:
        for name in [part.owner] if part.is_own else _takers(part, scopes):
            # Columns of the same rows of a sheet stay together.
            first = found[usual[name]].setdefault(id(part.rows), part)
            found[usual[name]][id(part.rows)] = first._replace(columns=part.columns | first.columns)
    return {name: list(by_rows.values()) for name, by_rows in found.items()}


def _scopes(parts: Iterable[Part]) -> dict[str, set[str]]:
    """Return the bearings under each name: their own and its beginnings, their machine and file."""
    scopes: dict[str, set[str]] = defaultdict(set)
    places = {(part.owner, part.machine, part.file) for part in parts}
    bearings = {key(name) for name, _, _ in places}
    for name, machine, file in places:
        # The start of "pump 2" names no machine, and nor does the name of another bearing.
        starts = {key(name)[: gap.start()] for gap in re.finditer(r"_(?!\d+$)", key(name))}
        for scope in {key(name), key(machine), key(file), "", *starts - bearings}:
            scopes[scope].add(name)
    return scopes


def _takers(part: Part, scopes: dict[str, set[str]]) -> set[str]:
    """Return the bearings that share a part which is no bearing's own.

    The speed of ``P1.motor`` is that of all of ``P1``. One that names no machine applies to all.
    """
    owner = re.sub(_HOUSING, "", key(part.owner))
    if not part.has(*FEATURES):
        owner = re.sub(_DRIVE, "", owner)
    return scopes.get(owner) or scopes.get(key(part.owner), set())
