"""A snapshot's operating data: one number each for speed, load and the like."""

import re
from typing import NamedTuple

import numpy as np

from rulkit.core import SPEED, units
from rulkit.core.names import key
from rulkit.core.roles import is_stop_flag, rpm_factor
from rulkit.data.description import Column

_TACHOMETER = re.compile(r"(?i)tach|phasor|encoder|trigger")
_LOGIC_VOLTS = 12
"""A steady tachometer signal below this is a pulse train at rest, and no speed."""


class Reading(NamedTuple):
    """One kind of operating data during one snapshot."""

    name: str
    value: float
    unit: str
    role: str


def summed_up(name: str, column: Column, values: np.ndarray, rate: float | None) -> Reading:
    """Sum a column up: by its pulses per second, its RMS if it alternates, or else its median."""
    values = values.astype(float)
    unit = column.unit or ""
    role = str(column.role)
    # Some loggers write a speed in the first row only, and fill the others with zeros.
    level = np.median(values) if values[1:].any() else values[0]
    if role == "running":
        is_inverted = is_stop_flag(name) if column.inverted is None else column.inverted
        return Reading(role, float(bool(level) != is_inverted), "", role)
    if role == "load" and values.min() < 0 and abs(level) < values.std() / 2:
        level = values.std()
    if role == "speed" and (to_rpm := rpm_factor(name, unit)):
        return Reading(SPEED, abs(level) * to_rpm, "rpm", role)
    if role == "speed" and units.kind(unit) != "speed":
        level = _tachometer(name, values, rate or 1, level)
        unit = ""
    return Reading(key(f"{name} Hz" if unit == "Hz" else name), level, unit, role)


def _tachometer(name: str, values: np.ndarray, rate: float, level: float) -> float:
    """Return the pulses per second of a speed without a unit, or its level if it has none."""
    swing = np.ptp(values)
    rises = np.flatnonzero(np.diff(np.sign(values - values.max() + swing / 2)) > 0)
    if len(rises) > 1 and swing > max(0.5, np.abs(values).max() / 2):
        gaps = np.diff(rises)  # Noise on an edge makes short ones.
        return rate * np.sum(gaps > gaps.max() / 4) / gaps.sum()
    return 0 if _TACHOMETER.search(name) and abs(level) <= _LOGIC_VOLTS else level
