"""Cutting a described sheet into signals, and giving each bearing its own and its machine's."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from rulkit.core import units
from rulkit.core.names import feature_name, key, split_unit
from rulkit.core.roles import OPERATING, SYMPTOMS
from rulkit.data.lives.facts import spelt_alike
from rulkit.data.matching import Known
from rulkit.data.table.groups import Group
from rulkit.data.table.guide import FEATURES
from rulkit.data.table.points import FILE, split_point
from rulkit.data.table.reading import Reading

_MEASURED = (*FEATURES, *OPERATING)
_DRIVE = r"(^|_)(motor|drive|vfd|shaft|line|machine|process|plc|scada|sensor|speed|load|operating)$"
_HOUSING = r"(?<=.)_(bearing|oil|temp\w*)$"
"""After a machine's name, these words name no bearing of its own."""
_VIBRATION, _MAY_LEAD, _FOLLOWING, _OPERATING = range(4)
"""The ranks of signals. Vibration makes its owner a bearing. A temperature joins the bearings of
its owner, and makes a bearing only if there are none. The last two never make one."""

Columns = dict[str, tuple[Known, str]]
"""By heading, what a column is, and the user's own words for it."""


class Signals(NamedTuple):
    """Columns that stand in the same rows of a sheet, and have the same owner and rank."""

    rank: int
    owner: str
    """Empty if only the file's name says whose they are."""
    machine: str
    file: str
    reading: Reading
    rows: np.ndarray
    columns: Columns
    is_own: bool = True
    """Whether these rows are a bearing's rows. If not, their values are joined to those."""


def signals_of(reading: Reading) -> Iterator[Signals]:
    """Cut a sheet up as its description says."""
    has_symptoms = any(column.role in SYMPTOMS for column in reading.columns.values())
    measured = cache(lambda tag, axis: _measured(reading, tag, axis, has_symptoms))
    cells = reading.sheet.frame[reading.shape.having(*_MEASURED)]
    # Each tag may have a column, but rows of its own.
    is_sparse = all(column.has_nulls() for column in cells) and 2 * len(cells.drop_nulls()) < len(
        cells
    )
    for group, name, axis in _named(reading.groups):
        for (rank, own, part_of), columns in measured(group.tag, axis).items():
            owner = f"{name} {own}".strip().replace(FILE, group.file)
            machine = group.machine or part_of.replace(FILE, group.file)
            whole = Signals(rank, owner, machine, group.file, reading, group.rows, columns)
            yield from _each_column(whole) if is_sparse and not (name or group.tag) else [whole]


def _each_column(whole: Signals) -> Iterator[Signals]:
    for heading, column in whole.columns.items():
        is_filled = whole.reading.sheet.frame[heading][whole.rows].is_not_null().to_numpy()
        if is_filled.any():
            yield whole._replace(rows=whole.rows[is_filled], columns={heading: column})


def _measured(
    reading: Reading, tag: str, axis: str, has_symptoms: bool
) -> dict[tuple[int, str, str], Columns]:
    """Return the columns in a tag's rows, or in a wide table's, by rank, owner and machine."""
    found: dict[tuple[int, str, str], Columns] = defaultdict(dict)
    shape = reading.shape
    for heading in shape.having(*_MEASURED) + shape.having("value")[:1]:
        label = tag if shape[heading].role == "value" else heading
        column = reading.columns[label]
        place = reading.columns[tag or heading]
        name = column.name or feature_name(label)
        words = split_unit(label)[0]
        if axis and column.role not in OPERATING:
            name = f"{axis}_{name}"
            words = f"{axis} {words}"
        elif column.inverted is not None:
            name = "stopped" if column.inverted else "running"
        # Beside known symptoms, an unknown number makes no bearing by itself.
        may_lead = place.bearing or shape.having("bearing") or not has_symptoms
        ranks = {"temperature": _MAY_LEAD, "feature": _MAY_LEAD if may_lead else _FOLLOWING}
        rank = _OPERATING if column.role in OPERATING else ranks.get(column.role, _VIBRATION)  # type: ignore[arg-type]
        if place.role in _MEASURED:
            known = Known(name, units.canonical(column.unit or ""), column.role)  # type: ignore[arg-type]
            owners = place.bearing or place.machine or "", place.machine or ""
            found[rank, *owners][heading] = known, words
    return found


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
        (place, axis) = points[group.point]
        words = [group.bearing]
        if not group.bearing or machines[group.bearing.lower()] > 1:
            words.insert(0, group.machine)
        if not group.machine or places[group.machine] > 1:
            words.append(place)
        yield group, " ".join(filter(None, words)), key(f"{axis} {group.axis}")


def by_bearing(signals: Sequence[Signals]) -> tuple[dict[str, list[Signals]], list[str]]:
    """Return each bearing's signals, joined where they share rows, and the features of none."""
    sizes: Counter[str] = Counter()
    for one in signals:
        sizes[one.owner or one.file] += len(one.rows)
    usual = spelt_alike(sizes)
    unused = []
    parts: dict[str, dict[int, Signals]] = defaultdict(dict)
    for rank in sorted({one.rank for one in signals}):
        scopes = cache(partial(_scopes, [(n, one) for n in parts for one in parts[n].values()]))
        for one in [one for one in signals if one.rank == rank]:
            owner = usual[one.owner or one.file]
            # What stands beside a bearing's own signals stays with that bearing alone, unless it
            # is the operating data of a whole file.
            is_beside = id(one.rows) in parts.get(owner, ()) and (one.owner or rank < _OPERATING)
            takers = {owner} if is_beside else _takers(one, scopes())
            if not takers and rank == _FOLLOWING:
                unused += [f"{owner} {known.name}" for known, _ in one.columns.values()]
            for name in takers or ([owner] if rank < _FOLLOWING else []):
                part = one._replace(columns={}, is_own=rank < _FOLLOWING)
                parts[name].setdefault(id(one.rows), part).columns.update(one.columns)
    return {name: list(own.values()) for name, own in parts.items()}, unused


def _scopes(parts: list[tuple[str, Signals]]) -> dict[str, set[str]]:
    """Return the bearings under each name: their own and its beginnings, their machine and file."""
    scopes = defaultdict(set)
    bearings = {key(name) for name, _ in parts}
    for name, part in parts:
        # The start of "pump 2" names no machine, and nor does the name of another bearing.
        starts = {key(name)[: gap.start()] for gap in re.finditer(r"_(?!\d+$)", key(name))}
        wider = {key(part.file), *starts} - bearings
        for scope in (key(name), key(part.machine), f"in {part.file}", "", *wider):
            scopes[scope].add(name)
    return scopes


def _takers(one: Signals, scopes: dict[str, set[str]]) -> set[str] | None:
    """Return the bearings that share these signals.

    The speed of ``P1.motor`` is that of all of ``P1``. One that names no machine applies to all.
    """
    if not one.owner and (in_file := scopes.get(f"in {one.file}")):
        return in_file
    owner = re.sub(_HOUSING, "", name := key(one.owner or one.file))
    if one.rank == _OPERATING:
        owner = re.sub(_DRIVE, "", owner)
    return scopes.get(owner) or scopes.get(name)
