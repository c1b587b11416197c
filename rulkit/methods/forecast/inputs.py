"""Running the detector on a table: what its roles, its units and the user's limits tell it."""

import math
import zlib
from dataclasses import fields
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
    Verdict,
    blank,
)

DECIBELS = 20 / math.log(10)
"""The decibels in a rise by the factor e."""
GAUGE = "gauge"
"""The role of a raw snapshot's overall levels, to which only the user's own limits apply."""
_KINDS = {
    VIBRATION: Kind.AMPLITUDE,
    SHAPE: Kind.SHAPE,
    TEMPERATURE: Kind.TEMPERATURE,
    "speed": Kind.OPERATING,
    "load": Kind.OPERATING,
}
_SETTINGS = np.dtype([(setting.name, setting.type) for setting in fields(DetectorSettings)])
_values_of = attrgetter(*_SETTINGS.names or ())

Heading = tuple[str, str, str]
"""A column's name, role and unit."""


class Track(NamedTuple):
    """What the detector made of some rows."""

    headings: tuple[Heading, ...]
    """The table's features, and then the other columns that the detector was given."""
    verdicts: Any
    """A record of :class:`Verdict` per row."""
    limits: Any
    """``(3, features, rows)``: the baselines, watch limits and alarm limits."""


def follow(
    settings: DetectorSettings, state: DetectorState, table: FeatureTable
) -> tuple[Track, DetectorState]:
    """Take the next rows. The state's records are changed in place."""
    from rulkit.methods.forecast.detector import compiled_loop  # Numba is slow to import.

    bearing, others = table.bearing, _other_columns(table)
    if not table.names:
        raise InputError(f"{bearing.name} has no feature columns to forecast from")
    headings = (*((n, table.roles[n], table.units.get(n, "")) for n in table.names), *others)
    own_limits = bearing.stopped_below, bearing.watch_above, bearing.alarm_above
    record, stated, columns = _described(_values_of(settings), headings, own_limits)
    state = state.with_columns(columns)
    cells = np.column_stack([x.numpy(force=True) for x in (table.values, *others.values())])
    verdicts = np.empty(len(cells), blank(Verdict).dtype)
    limits = np.empty((3, len(table.names), len(cells)))
    verdict = np.ndarray(1, verdicts.dtype, state.machine)
    age_s, cells = (np.ascontiguousarray(x, float) for x in (table.age_s.numpy(force=True), cells))
    compiled_loop()(record, stated, *state, verdict, age_s, cells, verdicts, limits)
    features = slice(len(table.names))
    np.exp(limits, out=limits, where=state.levels["logarithmic"][0, features, None])
    np.fmin(limits[1:], stated[1:, features, None], out=limits[1:])
    return Track(headings, verdicts, limits), state


def _other_columns(table: FeatureTable) -> dict[Heading, Tensor]:
    """A snapshot's overall levels, the run flags, the loads that are used, and last the speed."""
    others = {}
    for gauge, unit in (
        ("std", table.channels[0].unit if table.channels else ""),
        ("velocity", "mm/s"),
    ):
        if table.signal and gauge in table.signal:
            others[f"The overall {gauge}", GAUGE, unit] = table.signal[gauge].nan_to_num().amax(1)
    for role, most in ("running", 1), ("load", MOST_OPERATING - 1), ("speed", 1):
        for name in [name for name in table.operating if table.roles[name] == role][:most]:
            others[name, role, ""] = table.operating[name]
    return others


@lru_cache(maxsize=1024)
def _described(
    values: tuple[float, ...], headings: tuple[Heading, ...], own_limits: tuple[Limit | None, ...]
) -> tuple[Any, Any, Any]:
    """The settings as a record, the user's limits per column, and a blank record per column."""
    record, roles = np.array([values], _SETTINGS), {role for _, role, _ in headings}
    settings: Any = record.view(np.recarray)[0]
    if GAUGE not in roles:
        settings.snapshot_bands = 1
    kinds = _KINDS | {"feature": Kind.AMPLITUDE} if roles.isdisjoint(SYMPTOMS) else _KINDS
    columns = np.tile(blank(Column), len(headings))
    for column, (name, role, unit) in zip(columns.view(np.recarray), headings, strict=True):
        column.key, column.kind = zlib.crc32(name.encode()), kinds.get(role, Kind.UNUSED)
        column.logarithmic = column.kind < Kind.TEMPERATURE and units.kind(unit) != "level"
        column.may_be_signed = column.logarithmic and role != VIBRATION
        column.tells_motion = role in ("speed", "running")
        _describe_unit(settings, column, units.canonical(unit).split(" ")[0])
    limited = {GAUGE} & roles or {VIBRATION, TEMPERATURE}
    return record, np.array([_stated(limit, headings, limited) for limit in own_limits]), columns


def _describe_unit(settings: DetectorSettings, column: Column, unit: str) -> None:
    if column.kind == Kind.TEMPERATURE:
        size, zero = {"°F": (1.8, 32), "K": (1, 273.15)}.get(unit, (1, 0))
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


def _stated(limit: Limit | None, headings: tuple[Heading, ...], roles: set[str]) -> list[float]:
    """A limit in the unit of each column that it converts to, or else in those with no unit."""
    if limit is None:
        return [math.nan] * len(headings)
    factors = [role in roles and units.factor(limit.unit, unit) for _, role, unit in headings]
    if not any(factors):
        factors = [
            role in roles - {TEMPERATURE} and not (unit and limit.unit)
            for _, role, unit in headings
        ]
    return [limit.value * (factor or math.nan) for factor in factors]
