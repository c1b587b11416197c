"""Joining tags that are sampled at slightly different times into rows."""

from collections.abc import Collection
from statistics import median_low
from typing import Any

import numpy as np


def scan_ends(time: np.ndarray, series: np.ndarray, leading: Collection[int]) -> np.ndarray:
    """Return the last sample of each scan, which is one round through a bearing's tags.

    The samples are in time order, and only the ``leading`` series make a row. A row gets the time
    of its scan's last sample, so none holds a value from after its time.

    >>> scan_ends(np.array([0.0, 2, 60, 61, 122]), np.array([0, 1, 1, 0, 1]), {0, 1})
    array([1, 3, 4])
    """
    members: dict[Any, np.ndarray] = {
        number: (series == number).nonzero()[0] for number in np.bincount(series).nonzero()[0]
    }
    if all(np.array_equal(time[own], time[members[series[0]]]) for own in members.values()):
        return np.maximum.reduce([*members.values()])  # The usual case.
    periods = {number: _period(time[own]) for number, own in members.items()}
    period = min(periods.get(number, np.inf) for number in leading)
    is_used = np.ones(len(time), bool)
    again = np.full(len(time), np.inf)
    for number, own in members.items():
        # Operating data that is logged much faster would cut the scans up.
        is_used[own] = number in leading or 2 * periods[number] > period
        again[own[:-1]] = time[own[1:]]
    starts = _scan_starts(used := time[is_used], again[is_used], period)
    kept = np.logical_or.reduceat(np.isin(series[is_used], [*leading]), starts[:-1])
    return np.searchsorted(time, used[starts[1:] - 1][kept], "right") - 1


def _period(time: np.ndarray) -> float:
    """From the first 15 gaps alone, so that new data regroups no old."""
    return median_low(np.diff(time[:16]).tolist() or [np.inf])


def _scan_starts(time: np.ndarray, again: np.ndarray, period: float) -> np.ndarray:
    """A scan ends before a tag comes ``again``, at a pause of half a period, or after a period."""
    pauses = np.flatnonzero(np.diff(time) > period / 2)
    again[pauses] = time[pauses + 1]
    deadline = np.minimum(np.minimum.accumulate(again[::-1])[::-1], time + period)
    following = np.searchsorted(time, deadline).data
    starts = [0]
    while starts[-1] < len(time):
        starts.append(following[starts[-1]])
    return np.array(starts)
