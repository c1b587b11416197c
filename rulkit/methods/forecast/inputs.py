"""Running the detector on a table: what its roles, its units and the user's limits tell it."""

import math
import zlib
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from rulkit.core import FeatureTable, Limit, units
from rulkit.core.roles import SHAPE, SYMPTOMS, TEMPERATURE, VIBRATION
from rulkit.errors import InputError
from rulkit.methods.forecast.settings import DetectorSettings
from rulkit.methods.forecast.state import (
    MOST_OPERATING,
    Column,
    DetectorState,
    Kind,
    RowResult,
    blank,
)
from rulkit.methods.limits import GAUGE, Heading, feature_headings, overall_levels, per_column

DECIBELS = 20 / math.log(10)
"""The decibels in a rise by the factor e."""
_KINDS = {
    VIBRATION: Kind.AMPLITUDE,
    SHAPE: Kind.SHAPE,
    TEMPERATURE: Kind.TEMPERATURE,
    "speed": Kind.OPERATING,
    "load": Kind.OPERATING,
}
_values_of = attrgetter(*DetectorSettings.__annotations__)


class Track(NamedTuple):
    """What the detector made of some rows."""

    headings: tuple[Heading, ...]
    """The table's features, and then the other columns that the detector was given."""
    results: Any
    """A record of :class:`RowResult` per row."""
    limits: Any
    """``(3, features, rows)``: the baselines, watch limits and alarm limits."""


def follow(
    settings: DetectorSettings, state: DetectorState, table: FeatureTable
) -> tuple[Track, DetectorState]:
    """Take the next rows. The state's records are changed in place."""
    from rulkit.methods.forecast.detector import compiled_loop  # Numba is slow to import.

    bearing = table.bearing
    if not table.names:
        raise InputError(f"{bearing.name} has no feature columns to forecast from")
    others = _other_columns(table)
    headings = (*feature_headings(table), *others)
    own_limits = bearing.stopped_below, bearing.watch_above, bearing.alarm_above
    record, stated, columns = _described(_values_of(settings), headings, own_limits)
    state = state.with_columns(columns)
    parts = table.age_s, table.values, *others.values()
    rows = np.ascontiguousarray(np.column_stack([part.numpy(force=True) for part in parts]), float)
    results = np.empty(len(rows), blank(RowResult).dtype)
    features = len(table.names)
    limits = np.empty((3, features, len(rows)))
    result = np.ndarray(1, results.dtype, state.machine)
    compiled_loop()(record, stated, *state, result, rows, results, limits)
    np.fmin(limits[1:], stated[1:, :features, None], out=limits[1:])
    return Track(headings, results, limits), state


def _other_columns(table: FeatureTable) -> dict[Heading, Tensor]:
    """A snapshot's overall levels, the run flags, the loads that are used, and last the speed."""
    others = overall_levels(table)
    for role, most in ("running", 1), ("load", MOST_OPERATING - 1), ("speed", 1):
        for name in [name for name in table.operating if table.roles[name] == role][:most]:
            others[name, role, ""] = table.operating[name]
    return others


@lru_cache(maxsize=1024)
def _described(
    values: tuple[Any, ...], headings: tuple[Heading, ...], own_limits: tuple[Limit | None, ...]
) -> tuple[Any, Any, Any]:
    """The settings as a record, the user's limits per column, and a blank record per column."""
    record = np.array([values], blank(DetectorSettings).dtype)
    roles = {role for _, role, _ in headings}
    if GAUGE not in roles:
        record["snapshot_bands"] = 1
    kinds = _KINDS | {"feature": Kind.AMPLITUDE} if roles.isdisjoint(SYMPTOMS) else _KINDS
    columns = np.tile(blank(Column), len(headings))
    for column, (name, role, unit) in zip(columns.view(np.recarray), headings, strict=True):
        column.key = zlib.crc32(name.encode())
        column.kind = kinds.get(role, Kind.UNUSED)
        column.logarithmic = column.kind < Kind.TEMPERATURE and units.kind(unit) != "level"
        column.may_be_signed = column.logarithmic and role != VIBRATION
        column.tells_motion = role in ("speed", "running")
        _describe_unit(DetectorSettings(*values), column, units.canonical(unit).split(" ")[0])
    return record, np.array([per_column(limit, headings) for limit in own_limits]), columns


def _describe_unit(settings: DetectorSettings, column: Column, unit: str) -> None:
    if column.kind == Kind.TEMPERATURE:
        size, zero = units.conversion("°C", unit) or (1, 0)
        column.step = size * settings.alarm_degrees
        column.harmless_below = size * settings.warm_celsius + zero
    elif column.kind == Kind.AMPLITUDE:
        if not column.logarithmic:
            column.step = DECIBELS
        elif factor := units.factor("mm/s", unit):
            column.still_below = column.harmless_below = math.log(factor * settings.still_mm_s)
            column.sound_below = math.log(factor * settings.sound_mm_s)
        elif factor := units.factor("g", unit):
            column.still_below = math.log(factor * settings.still_g)
