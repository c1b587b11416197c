"""From a row's cells to each indicator's rise above its baseline.

The functions here are compiled into the detector's loop.
"""

import math
from typing import Any

from numba.extending import register_jitable

from rulkit.methods.forecast.baseline import insert_sorted, step_size
from rulkit.methods.forecast.settings import DetectorSettings
from rulkit.methods.forecast.state import Column, Kind, Problem, Silence

FINE = 0.01
"""A column that resolves this share of its value seldom repeats itself, unless it is a copy."""


@register_jitable
def read(settings: DetectorSettings, columns: Any, cells: Any) -> int:
    """Take in a row's cells, and return the problem if they tell nothing new."""
    present = changed = copied = moving = zero = False
    for place, column in enumerate(columns):
        cell = cells[place]
        column.fresh = column.kind != Kind.UNUSED and math.isfinite(cell)
        if column.fresh and column.kind == Kind.OPERATING:
            column.reading = math.asinh(cell)  # Like the logarithm, but for any sign and zero.
        elif column.fresh:
            _read_indicator(settings, column, cell)
            present |= column.fresh
            if cell != column.cell:
                column.finest_change = min(column.finest_change, abs(cell - column.cell))
                column.cell, changed = cell, True
            if column.kind == Kind.AMPLITUDE:
                moving, zero = moving or column.fresh, zero or cell == 0
                copied |= column.finest_change < FINE * cell
    if zero and not moving:
        return Problem.ZERO
    if not present:
        return Problem.BLANK
    return Problem.REPEATED if copied and not changed else Problem.NONE


@register_jitable
def _read_indicator(settings: DetectorSettings, column: Column, cell: float) -> None:
    if cell < 0 and column.may_be_signed and column.learned_rows < settings.learning_rows:
        column.kind, column.linear_step, column.may_be_signed = Kind.SIGNED, 1.0, False
        for place, sample in enumerate(column.samples):
            column.samples[place] = math.exp(sample)
    if column.linear_step:
        column.reading = cell
    elif cell > 0:
        column.reading = math.log(cell)
    else:
        column.fresh = False


@register_jitable
def compare(settings: DetectorSettings, columns: Any) -> float:
    """Set each indicator's ``expected`` and ``latest``.

    Return how far the operating point lies beyond the range that has been seen.
    """
    for column in columns:
        column.expected = column.baseline
    beyond = 0.0
    for number, variable in enumerate(columns[::-1]):
        if variable.kind != Kind.OPERATING:
            break
        if not math.isnan(variable.reading + variable.baseline):
            nearest = min(max(variable.reading, variable.lowest), variable.highest)
            beyond = max(beyond, abs(variable.reading - nearest))
            for column in columns:
                column.expected += column.slopes[number] * (nearest - variable.baseline)
    for column in columns:
        column.latest = math.nan
        if column.fresh and column.kind < Kind.OPERATING:
            rise = (column.reading - column.expected) / step_size(column)
            column.latest = abs(rise) if column.kind == Kind.SIGNED else rise
    return beyond


@register_jitable
def overall_rise(columns: Any, buffer: Any) -> tuple[float, float, float]:
    """The lower median, upper median and highest of the amplitudes' latest rises, or NaN."""
    count, buffer[0] = 0, math.nan
    for column in columns:
        if column.kind == Kind.AMPLITUDE:
            count = insert_sorted(buffer, count, column.latest)
    last = max(count - 1, 0)
    return buffer[last // 2], buffer[count // 2], buffer[last]


@register_jitable
def value_at(column: Column, rise: float) -> float:
    """The cell that would have this rise."""
    if column.linear_step:
        return column.expected + rise * column.linear_step
    return math.exp(column.expected + rise)


@register_jitable
def is_overdue(silence: Silence, silent: bool, patience: int) -> bool:
    """Count a row, and say whether a silence has lasted half as long again as the last one."""
    if silent:
        silence.silent_rows += 1
    elif silence.silent_rows:
        silence.last_silence, silence.silent_rows = silence.silent_rows, 0
    return silence.silent_rows > max(patience, 1.5 * silence.last_silence)
