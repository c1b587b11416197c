"""Matching columns by name and unit: between files and bearings, and with a model."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import torch

from rulkit.core import SPEED, FeatureTable, units
from rulkit.core.names import feature_name, stem
from rulkit.core.roles import is_stop_flag, rpm_factor, suggest_unit
from rulkit.errors import InputError


class Known(NamedTuple):
    """A column's name, unit and role."""

    name: str
    unit: str
    role: str


class Match(NamedTuple):
    """The column that a heading stands for. Its value is ``cell * scale + offset``."""

    name: str
    unit: str
    role: str
    scale: float = 1.0
    offset: float = 0.0


def is_among(name: str, names: Iterable[str]) -> bool:
    """Whether a user means this column by one of these names, with or without its unit."""
    return stem(name) in map(stem, names)


def distinct_names(headings: Collection[str]) -> list[str]:
    """Name the columns of one row. Those that only their units tell apart keep them."""
    uses = Counter(names := list(map(feature_name, headings)))
    return [
        name if uses[name] == 1 else heading.lower().replace(" ", "_")
        for name, heading in zip(names, headings, strict=True)
    ]


def matched(columns: Collection[Known], known: dict[str, str]) -> dict[Known, Match]:
    """Find the name and the unit that each of one bearing's columns goes by.

    ``known`` has the unit of each name so far, and gets those that are new. A column that states
    no unit keeps its values. The shaft's speed becomes ``speed_rpm``, and a flag ``running``.
    """
    speeds = [c for c in columns if c.role == "speed" and rpm_factor(c.name, c.unit)]
    shaft = min((c.name for c in speeds), key=lambda n: ("set" in n, "shaft" not in n), default="")
    matches = {}
    own = {column.name for column in columns}
    for column in columns:
        name, unit, role = column
        if column in speeds and name == shaft:
            match = Match(SPEED, "rpm", role, rpm_factor(name, unit) or 1)
        elif role == "running":
            match = Match("running", "", role, *((-1, 1) if is_stop_flag(name) else ()))
        else:
            if not (found := _find(name, unit, known, own)) and name in known:
                name += "_" + unit.lower().replace(" ", "_")
            name = found or name
            target = unit and (known.get(name) or unit)
            match = Match(name, target, role, *(units.conversion(unit, target) or ()))
        known[match.name] = known.get(match.name) or match.unit
        matches[column] = match
    return matches


def _find(name: str, unit: str, known: Mapping[str, str], taken: Collection[str]) -> str | None:
    """Return the known name that is the same but for its unit, if the units convert."""
    others = (other for other in known if other not in taken and stem(other) == stem(name))
    candidates = chain(known.keys() & {name}, others)
    return next((other for other in candidates if units.conversion(unit, known[other])), None)


def as_trained(
    table: FeatureTable,
    names: Sequence[str],
    known: Mapping[str, str],
    roles: Mapping[str, str] | None = None,
) -> FeatureTable:
    """Give a table the names of a model's features, their ``known`` units, and their ``roles``.

    A model may have the unit in a feature's name, and what is now operating data among them.
    """
    wanted = {name: suggest_unit(name, known.get(name, "")) for name in (*names, *known)}
    columns = {**table.operating, **dict(zip(table.names, table.values.T, strict=True))}
    features: dict[str, torch.Tensor] = {}
    operating: dict[str, torch.Tensor] = {}
    found_units: dict[str, str] = {}
    found_roles: dict[str, str] = {}
    for own, values in columns.items():
        unit = suggest_unit(own, table.units.get(own, ""))
        speeds = (name for name in names if own == SPEED and rpm_factor(name, wanted[name]))
        name = _find(own, unit, wanted, columns) or next(speeds, own)
        if not (change := units.conversion(unit, wanted.get(name, ""))):
            raise InputError(
                f"{table.bearing.name}: {name} is in {unit}, but the model's is in {wanted[name]}"
            )
        if own in table.operating and name in names:
            operating[own] = values
        kind = features if name in names or own in table.names else operating
        kind[name] = values * change[0] + change[1]
        found_units |= {own: unit, name: wanted.get(name) or unit}
        found_roles |= {own: table.roles[own], name: (roles or {}).get(name) or table.roles[own]}
    return replace(
        table,
        names=tuple(features),
        values=torch.stack([*features.values()], 1) if features else table.values,
        operating=operating,
        units={name: found_units[name] for name in features | operating if found_units[name]},
        roles={name: found_roles[name] for name in features | operating},
    )
