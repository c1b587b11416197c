"""Learning each indicator's baseline and scatter from a bounded sample of its history.

The functions here are compiled into the detector's loop.
"""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from rulkit.methods.forecast.settings import DetectorSettings
from rulkit.methods.forecast.state import MOST_OPERATING, SAMPLES, Column, History, Kind

STEEPEST = 3.0
"""Vibration grows at most with this power of a speed or load."""
SIGNED_SCATTERS = 10.0
"""The scatters of a signed column that count as a rise of 1."""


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
def step_size(column: Column) -> float:
    """The change of a reading that is a rise of 1."""
    return column.linear_step or 1.0


@register_jitable
def forget(history: History, columns: Any) -> None:
    """Start a level's history afresh."""
    history.rows = history.count = history.next_review = 0
    history.stride = 1
    for column in columns:
        column.baseline = column.rise = column.watch_rise = column.alarm_rise = math.nan
        column.learned_rows = column.peak = column.ceiling = 0
        column.watch = column.alarm = False


@register_jitable
def learn(
    settings: DetectorSettings, history: History, columns: Any, new_point: bool, buffer: Any
) -> None:
    """Add a running row to the history. Rows that tell something new are always sampled."""
    urgent = new_point
    for column in columns:
        column.learned_rows += column.fresh
        urgent |= column.fresh and column.learned_rows <= settings.learning_rows
    history.rows += 1
    if urgent or history.rows % history.stride == 0:
        _add_sample(history, columns, new_point)
    if urgent or history.rows >= history.next_review:
        history.next_review = history.rows + history.rows // 8
        _review(settings, history.count, columns, buffer)


@register_jitable
def _add_sample(history: History, columns: Any, new_point: bool) -> None:
    if history.count == SAMPLES:
        for column in columns:
            for place in range(SAMPLES // 2):
                column.samples[place] = column.samples[2 * place]
        history.count, history.stride = SAMPLES // 2, 2 * history.stride
    for column in columns:
        column.samples[history.count] = column.reading
        # A rise that was there before the speed or load changed is no effect of that change.
        if new_point and column.rise > column.watch_rise:
            column.samples[history.count] -= column.rise * step_size(column)
    history.count += 1


@register_jitable
def _review(settings: DetectorSettings, count: int, columns: Any, buffer: Any) -> None:
    """Compute the baselines anew. The operating variables, which come last, are needed first."""
    for column in columns[::-1]:
        residuals = column.samples[:count].copy()
        known = 0
        for sample in residuals:
            known += not math.isnan(sample)
        if not known:
            continue
        reference = max(settings.reference_share * known, settings.learning_rows)
        if column.kind == Kind.OPERATING:
            reference = known
        elif columns[-1].kind == Kind.OPERATING:
            _remove_operating_point(column, columns, residuals)
        size = 0
        for residual in residuals:
            if size < reference:
                size = insert_sorted(buffer, size, residual)
        column.baseline = buffer[(size - 1) // 2]
        column.lowest, column.highest = buffer[0], buffer[size - 1]
        spread = buffer[int(0.9 * (size - 1))] - column.baseline
        if column.kind == Kind.SIGNED:
            # A spread from few samples may be far too small, and a constant column has none.
            spread = buffer[int(0.9 * size)] - buffer[size // 10]
            step = SIGNED_SCATTERS * spread / 2 * (1 + 5 / size)
            column.linear_step, spread = step or max(abs(column.baseline), 1.0), 0.0
        column.scatter = spread / step_size(column)


@register_jitable
def _remove_operating_point(column: Column, columns: Any, residuals: Any) -> None:
    """Regress the samples on one operating variable after another, and keep the residuals."""
    for number in range(min(MOST_OPERATING, len(columns))):
        variable = columns[-1 - number]
        if variable.kind != Kind.OPERATING:
            break
        pairs = sum_x = sum_y = sum_xx = sum_xy = 0.0
        for place, y in enumerate(residuals):
            x = variable.samples[place] - variable.baseline
            if not np.isnan(x + y):
                pairs, sum_x, sum_y = pairs + 1, sum_x + x, sum_y + y
                sum_xx, sum_xy = sum_xx + x * x, sum_xy + x * y
        mean_x = sum_x / max(pairs, 1)
        # The small ridge keeps the jitter of a steady speed from explaining anything.
        slope = (sum_xy - mean_x * sum_y) / (sum_xx - mean_x * sum_x + 0.01)
        most = STEEPEST * step_size(column)
        column.slopes[number] = slope = min(max(slope, -most), most)
        for place in range(len(residuals)):
            x = variable.samples[place] - variable.baseline
            if not np.isnan(x):
                residuals[place] -= slope * x
