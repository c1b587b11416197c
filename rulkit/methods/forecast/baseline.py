"""Learning each indicator's baseline and scatter from a bounded sample of its history.

The functions here are compiled into the detector's loop.
"""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from rulkit.methods.forecast.settings import DetectorSettings
from rulkit.methods.forecast.state import SAMPLES, Column, History, Kind

STEEPEST = 3.0
"""Vibration grows at most with this power of a speed or load."""


@register_jitable
def forget(history: History, columns: Any) -> None:
    """Start a level's history afresh."""
    history.rows = history.count = history.doublings = history.next_review = 0
    for column in columns:
        column.learned_rows = column.grade = column.ceiling = column.peak = 0
        column.baseline = column.rise = math.nan


@register_jitable
def learn(
    settings: DetectorSettings, history: History, columns: Any, new_point: bool, least: int
) -> None:
    """Add a running row to the history. Rows that tell something new are always sampled.

    A baseline rests on the older samples, but on at least ``least`` of them.
    """
    urgent = new_point
    for column in columns:
        column.learned_rows += column.fresh
        urgent |= column.fresh and column.learned_rows <= settings.learning_rows
    history.rows += 1
    if urgent or history.rows % (1 << history.doublings) == 0:
        for column in columns:
            column.samples[history.count] = column.reading
            # A rise that was there before the speed or load changed is no effect of that change.
            if new_point and column.grade:
                column.samples[history.count] -= column.rise * column.step
        history.count += 1
    if history.count == SAMPLES:  # Keep every other sample, and sample half as often.
        history.count //= 2
        history.doublings += 1
        for column in columns:
            for place in range(history.count):
                column.samples[place] = column.samples[2 * place]
    if urgent or history.rows >= history.next_review:
        # Baselines move slowly, so the next review waits until the history is an eighth longer.
        history.next_review = history.rows * 9 // 8
        for column in columns[::-1]:  # The operating variables come last, and are needed first.
            _review(settings, column, columns, history.count, least)


@register_jitable
def _review(
    settings: DetectorSettings, column: Column, columns: Any, count: int, least: int
) -> None:
    """Compute a column's baseline and scatter anew."""
    residuals = column.samples[:count].copy()
    if column.kind < Kind.OPERATING:
        for number, variable in enumerate(columns[::-1]):
            if variable.kind == Kind.OPERATING:
                column.slopes[number] = _regress(residuals, variable, STEEPEST * column.step)
        count = int(count * settings.reference_share)
    ordered = residuals[~np.isnan(residuals)][: max(count, least)]
    if not len(ordered):
        return
    ordered.sort()
    last = len(ordered) - 1
    column.lowest = ordered[0]
    column.baseline = ordered[last // 2]
    column.highest = ordered[last]
    if column.kind == Kind.SIGNED:
        # A range from few samples may be far too small, and a constant column has none.
        column.step = np.ptp(ordered) * (2 + 40 / len(ordered)) or 1.0
    # The scatter is the distance from the median to the 90th percentile.
    column.scatter = (ordered[last * 9 // 10] - column.baseline) / column.step


@register_jitable
def _regress(residuals: Any, variable: Column, steepest: float) -> float:
    """Take an operating variable's effect out of the residuals, and return its slope."""
    x = variable.samples[: len(residuals)] - variable.baseline
    x[np.isnan(x + residuals)] = 0
    centred = x - x.mean()
    # The small ridge keeps the jitter of a steady speed from explaining anything.
    slope = np.nansum(centred * (residuals - np.nanmean(residuals))) / ((centred**2).sum() + 0.01)
    slope = min(max(slope, -steepest), steepest)
    residuals -= slope * x
    return slope
