"""A snapshot's operating data: one number each for speed, load and the like."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from rulkit.core import SPEED, units
from rulkit.core.names import key
from rulkit.core.roles import is_stop_flag, rpm_factor, suggest_role
from rulkit.data.description import Column
from rulkit.io.stated import Stated

_TACHOMETER = re.compile(r"(?i)tach|phasor|encoder|trigger")
_LOGIC_VOLTS = 12
"""A steady tachometer signal below this is a pulse train at rest, and no speed."""


class Reading(NamedTuple):
    """One kind of operating data during one snapshot."""

    name: str
    value: float
    unit: str
    role: str


def of_signal(name: str, column: Column, values: np.ndarray, rate: float | None) -> Reading:
    """Sum a signal up: by its pulses per second, its RMS if it alternates, or else its median."""
    values = values[np.isfinite(values)].astype(float)
    # Some loggers write a speed in the first row only, and leave the rest empty or zero.
    if len(values) < 2 or (len(values) > 100 and not values[1:].any()):
        return _reading(name, column, values[0] if len(values) else np.nan)
    level = float(np.median(values))
    if column.role == "load" and abs(level) < values.std() / 2 and values.min() < 0:
        level = float(values.std())
    if column.role == "speed" and units.kind(column.unit or "") != "speed":
        is_tachometer, gaps = _TACHOMETER.search(name), pulse_gaps(values)
        # A tachometer column that only rises lists the times of its pulses.
        if is_tachometer and (np.diff(values) > 0).all():
            return Reading(key(name), (len(values) - 1) / np.ptp(values), "", "speed")
        if np.ptp(values) > max(0.5, np.abs(values).max() / 2) and len(gaps):
            return Reading(key(name), (rate or 1) / gaps.mean(), "", "speed")
        if is_tachometer and abs(level) <= _LOGIC_VOLTS:
            level = 0
    return _reading(name, column, level)


def pulse_gaps(values: np.ndarray) -> np.ndarray:
    """Count the samples from rise to rise. Noise on an edge makes no second one."""
    signal = (values - values.min()) / (np.ptp(values) or 1)
    settled = np.flatnonzero(np.abs(signal - 0.5) > 0.15)
    return np.diff(settled[1:][np.diff((signal[settled] > 0.5).astype(int)) > 0])


def of_titles(facts: Stated, stated: Mapping[str, Column]) -> Iterator[Reading]:
    """Pick the speeds and loads, and whatever the user has named, from a file's own numbers."""
    roles = {key(name): column.role for name, column in stated.items()}
    for name, (value, unit) in facts.numbers.items():
        # Only the last word counts: "Load case 3" is no load.
        role = roles.get(key(name)) or suggest_role(key(name).rpartition("_")[2], unit).role
        if role in ("speed", "load"):
            yield _reading(name, Column(role, unit), value)


def _reading(name: str, column: Column, value: float) -> Reading:
    unit, role = column.unit or "", str(column.role)
    if role == "speed" and (to_rpm := rpm_factor(name or "speed", unit)):
        return Reading(SPEED, abs(value) * to_rpm, "rpm", role)
    if role == "running":
        is_inverted = is_stop_flag(name) if column.inverted is None else column.inverted
        return Reading(role, abs(np.sign(abs(value)) - is_inverted), "", role)
    return Reading(key(f"{name} Hz" if unit == "Hz" else name), value, unit, role)
