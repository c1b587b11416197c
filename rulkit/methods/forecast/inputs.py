"""Running the detector on a table: what its roles, its units and the user's limits tell it."""

import math
import zlib
from collections.abc import Iterator
from dataclasses import fields
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from rulkit.core import FeatureTable, units
from rulkit.core.bearing import Limit
from rulkit.core.roles import SHAPE, SYMPTOMS, TEMPERATURE, VIBRATION
from rulkit.errors import InputError
from rulkit.methods.forecast.settings import DetectorSettings
from rulkit.methods.forecast.state import (
    MOST_OPERATING,
    Column,
    Context,
    DetectorState,
    Finding,
    Kind,
    Said,
    Verdict,
    blank,
)

DECIBELS = 20 / math.log(10)
"""The decibels in a rise by the factor e."""
_KINDS = {VIBRATION: Kind.AMPLITUDE, SHAPE: Kind.SHAPE, TEMPERATURE: Kind.TEMPERATURE}
_SETTINGS = np.dtype([(setting.name, setting.type) for setting in fields(DetectorSettings)])
_values_of = attrgetter(*_SETTINGS.names)


class Measurement(NamedTuple):
    """A series to which one of the user's limits applies."""

    label: str
    place: int
    """Among the table's columns; -1 for a gauge of raw snapshots."""
    values: Any
    limit: float
    unit: str
    """Of the values and the limit."""


class Track(NamedTuple):
    """What the detector made of some rows."""

    verdicts: Any
    """A record of :class:`Verdict` per row."""
    limits: Any
    """``(3, columns, rows)``: the baselines, watch limits and alarm limits."""
    stated: list[tuple[Finding, Measurement]]
    """The user's own limits, the watch first."""


def follow(
    settings: DetectorSettings, state: DetectorState, table: FeatureTable, signed: tuple[str, ...]
) -> tuple[Track, DetectorState]:
    """Take the next rows. The state's records are changed in place."""
    from rulkit.methods.forecast.detector import compiled_loop  # Numba is slow to import.

    if not table.names:
        raise InputError(f"{table.bearing.name} has no feature columns to forecast from")
    operating = _operating_names(table)
    headings = tuple(
        (n, table.roles[n], table.units.get(n, "")) for n in (*table.names, *operating)
    )
    record, described, layout = _described(_values_of(settings), headings, signed)
    state = state.with_columns(described, layout)
    cells = table.values.numpy(force=True)
    if operating:
        cells = np.column_stack([cells, *(table.operating[n].numpy(force=True) for n in operating)])
    limits = {Finding.RAISED: table.bearing.watch_above, Finding.ALARM: table.bearing.alarm_above}
    stated = [
        (finding, m) for finding, limit in limits.items() for m in _measurements(table, limit)
    ]
    context = _context(settings, table, stated)
    verdicts = np.empty(len(cells), blank(Verdict).dtype)
    track = Track(verdicts, np.empty((3, len(table.names), len(cells))), stated)
    verdict = np.ndarray(1, verdicts.dtype, state.machine)
    cells = np.require(cells, float, "CW")
    compiled_loop()(record, *state, verdict, cells, context, verdicts, track.limits)
    return track, state


def _operating_names(table: FeatureTable) -> list[str]:
    """The loads that are used, and then the speed."""
    speeds = [name for name in table.operating if table.roles[name] == "speed"]
    loads = [name for name in table.operating if table.roles[name] == "load"]
    return [*speeds[:1], *loads][:MOST_OPERATING][::-1]


def _context(
    settings: DetectorSettings, table: FeatureTable, stated: list[tuple[Finding, Measurement]]
) -> Any:
    context = np.zeros(len(table), blank(Context).dtype)
    context["age_s"] = table.age_s.numpy(force=True)
    context["quorum"] = settings.snapshot_bands if table.signal else 1
    said = context["said"]
    for measurement in _measurements(table, table.bearing.stopped_below):
        said[(measurement.values < measurement.limit) & (said == Said.NOTHING)] = Said.STOPPED
        said[measurement.values >= measurement.limit] = Said.LOUD_ENOUGH
    flags = [v.numpy(force=True) for n, v in table.operating.items() if table.roles[n] != "load"]
    for flag in flags:
        said[np.abs(flag) > 0] = Said.TURNING
    for flag in flags:
        said[flag == 0] = Said.STOPPED
    for finding, measurement in stated:
        context["stated"][measurement.values > measurement.limit] = finding
    return context


def _measurements(table: FeatureTable, limit: Limit | None) -> Iterator[Measurement]:
    """What a limit applies to: all in a unit that converts to its own, or else all in none."""
    if limit is None:
        return
    series = [
        (name, place, table.values[:, place], table.units.get(name, ""))
        for place, name in enumerate(table.names)
        if table.roles[name] in (VIBRATION, TEMPERATURE) and not table.signal
    ]
    for place, label in enumerate(table.channel_labels):
        gauges = {"std": table.channels[place].unit if table.channels else "", "velocity": "mm/s"}
        signal = table.signal or {}
        series += [(label, -1, signal[g][:, place], u) for g, u in gauges.items() if g in signal]
    factors = [units.factor(limit.unit, unit) for *_, unit in series]
    if not any(factors):
        factors = [
            float(table.roles.get(label) != TEMPERATURE and not (unit and limit.unit))
            for label, *_, unit in series
        ]
    for (label, place, values, unit), factor in zip(series, factors, strict=True):
        if factor:
            yield Measurement(label, place, values.numpy(force=True), factor * limit.value, unit)


@lru_cache(maxsize=256)
def _described(
    values: tuple[float, ...], headings: tuple[tuple[str, str, str], ...], signed: tuple[str, ...]
) -> tuple[Any, Any, int]:
    """The settings as a record, blank records for these columns, and a checksum of the latter."""
    record = np.array([values], _SETTINGS)
    settings: Any = record.view(np.recarray)[0]
    has_symptoms = any(role in SYMPTOMS for _, role, _ in headings)
    columns = np.tile(blank(Column), len(headings))
    for column, (name, role, unit) in zip(columns.view(np.recarray), headings, strict=True):
        column.key, column.kind = zlib.crc32(name.encode()), _KINDS.get(role, Kind.UNUSED)
        column.may_be_signed, column.is_speed = role in (SHAPE, "feature"), role == "speed"
        if role in ("speed", "load"):
            column.kind = Kind.OPERATING
        elif role == "feature" and not has_symptoms:
            column.kind = Kind.SIGNED if name in signed else Kind.AMPLITUDE
            column.linear_step, column.may_be_signed = name in signed, name not in signed
        elif role == TEMPERATURE:
            size, zero = {"°F": (1.8, 32), "K": (1, 273.15)}.get(units.canonical(unit), (1, 0))
            column.linear_step = size * settings.alarm_degrees
            column.harmless_below = size * settings.warm_celsius + zero
        if column.kind == Kind.AMPLITUDE:
            _describe_amplitude(settings, column, unit)
    return record, columns, zlib.crc32(columns.tobytes())


def _describe_amplitude(settings: DetectorSettings, column: Column, unit: str) -> None:
    unit = unit.removesuffix(" pk").removesuffix(" pp")
    with np.errstate(divide="ignore"):
        if units.kind(unit) == "level":
            column.linear_step, column.may_be_signed = DECIBELS, False
        elif factor := units.factor("mm/s", unit):
            column.still_below = column.harmless_below = np.log(factor * settings.still_mm_s)
            column.sound_below = np.log(factor * settings.sound_mm_s)
        elif factor := units.factor("g", unit):
            column.still_below = np.log(factor * settings.still_g)
