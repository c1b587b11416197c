"""From a row's cells to each indicator's rise above its baseline.

The functions here are compiled into the detector's loop.
"""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from rulkit.methods.forecast.settings import DetectorSettings
from rulkit.methods.forecast.state import ALARM, Column, Kind, Machine, Silence

FINE = 0.02
"""A column that resolves this share of its value seldom repeats itself, unless it is a copy."""


@register_jitable
def compare(settings: DetectorSettings, columns: Any, cells: Any) -> float:
    """Read a row, and set each indicator's ``expected`` and ``latest``.

    Return how far the operating point lies beyond the range that has been seen.
    """
    for place, column in enumerate(columns):
        _read(settings, column, cells[place])
        column.expected = column.baseline
    outside_range = 0.0
    for number, variable in enumerate(columns[::-1]):
        if variable.kind == Kind.OPERATING and not math.isnan(variable.baseline):
            nearest = min(max(variable.reading, variable.lowest), variable.highest)
            outside_range = max(outside_range, abs(variable.reading - nearest))
            for column in columns:
                column.expected += column.slopes[number] * (nearest - variable.baseline)
    for column in columns:
        rise = (column.reading - column.expected) / column.step
        column.latest = rise if column.fresh else math.nan
    return outside_range


@register_jitable
def _read(settings: DetectorSettings, column: Column, cell: float) -> None:
    """Blanks, copies and the zeros of a logarithmic column are no fresh readings."""
    if cell < 0 and column.may_be_signed and column.learned_rows < settings.learning_rows:
        column.kind = Kind.SIGNED
        column.logarithmic = column.may_be_signed = False
        np.exp(column.samples, column.samples)
    column.fresh = column.kind != Kind.UNUSED and math.isfinite(cell)
    if column.logarithmic:
        column.fresh &= cell > 0 and (cell != column.cell or column.finest_change > FINE * cell)
    if not column.fresh:
        return
    if cell != column.cell:
        column.finest_change = min(column.finest_change, abs(cell - column.cell))
    column.reading = column.cell = cell
    if column.logarithmic:
        column.reading = math.log(cell)
    elif column.kind == Kind.OPERATING:
        # This is like the logarithm, but for any sign and zero. A shaft may turn either way.
        column.reading = math.asinh(abs(cell) if column.tells_motion else cell)


@register_jitable
def value_at(column: Column, rise: float) -> float:
    """The value, in the column's own unit, that lies this far above its baseline."""
    reading = column.expected + rise * column.step
    return math.exp(reading) if column.logarithmic else reading


@register_jitable
def insert_sorted(buffer: Any, count: int, value: float) -> int:
    """Add a value to the sorted ``buffer[:count]`` unless it is NaN, and return the new count."""
    if math.isnan(value):
        return count
    place = count
    while place and buffer[place - 1] > value:
        buffer[place] = buffer[place - 1]
        place -= 1
    buffer[place] = value
    return count + 1


@register_jitable
def overall_rise(columns: Any, buffer: Any) -> tuple[float, float]:
    """The lower and the upper median of the amplitudes' latest rises; NaN if there are none."""
    count = 0
    buffer[0] = math.nan
    for column in columns:
        if column.kind == Kind.AMPLITUDE:
            count = insert_sorted(buffer, count, column.latest)
    return buffer[max(count - 1, 0) // 2], buffer[count // 2]


@register_jitable
def is_in_excess(columns: Any, allowance: float) -> bool:
    """Whether an indicator's latest reading is over its alarm limit by more than ``allowance``.

    Shapes do not count, since the kurtosis of a standing machine may be anything.
    """
    in_excess = False
    for column in columns:
        if column.kind != Kind.SHAPE:
            in_excess |= column.latest - allowance > column.limits[ALARM] > 0
    return in_excess


@register_jitable
def rows_needed(machine: Machine, rows: int) -> int:
    """Lower a count of rows to those that span ``enough_days``, but not below three."""
    return max(min(rows, machine.enough_rows), 3)


@register_jitable
def is_overdue(silence: Silence, silent: bool, patience: int) -> bool:
    """Count a row, and say whether a silence has lasted half as long again as the last one."""
    if silent:
        silence.silent_rows += 1
    elif silence.silent_rows:
        silence.last_silence = silence.silent_rows
        silence.silent_rows = 0
    return silence.silent_rows >= max(patience, 1.5 * silence.last_silence)
