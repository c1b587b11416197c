"""Joining tags that are sampled at slightly different times into rows."""

from statistics import median

import numpy as np


def scan_ends(time: np.ndarray, series: np.ndarray, has_symptom: np.ndarray) -> np.ndarray:
    """Return the last sample of each scan, which is one round through a bearing's tags.

    The samples are in time order, and ``has_symptom`` has an entry per series. A row gets the time
    of its scan's last sample, so none holds a value from after its time.

    >>> scan_ends(np.array([0.0, 2, 60, 61, 122]), np.array([0, 1, 1, 0, 1]), np.array([True] * 2))
    array([1, 3, 4])
    """
    members = [np.flatnonzero(series == number) for number in range(len(has_symptom))]
    if all(np.array_equal(time[own], time[members[0]]) for own in members):  # The usual case.
        return np.maximum.reduce(members)
    period = _period(time, [own for own, leads in zip(members, has_symptom, strict=True) if leads])
    # Operating data that is logged much faster would cut the scans up.
    is_used, again = np.ones(len(time), bool), np.full(len(time), np.inf)
    for own, leads in zip(members, has_symptom, strict=True):
        is_used[own] = leads or 2 * _period(time, [own]) > period
        again[own[:-1]] = time[own[1:]]
    starts = _scan_starts(used := time[is_used], again[is_used], period)
    kept = np.logical_or.reduceat(has_symptom[series[is_used]], starts[:-1])
    return np.searchsorted(time, used[starts[1:] - 1][kept], "right") - 1


def _period(time: np.ndarray, members: list[np.ndarray]) -> float:
    """From the first 15 gaps alone, so that new data regroups no old."""
    pairs = sorted(pair for own in members for pair in zip(own[1:16], own, strict=False))[:15]
    return median(time[later] - time[earlier] for later, earlier in pairs) if pairs else np.inf


def _scan_starts(time: np.ndarray, again: np.ndarray, period: float) -> np.ndarray:
    """A scan ends before a tag comes ``again``, at a pause of half a period, or after a period."""
    pauses = np.flatnonzero(np.diff(time) > period / 2)
    again[pauses] = time[pauses + 1]
    deadline = np.minimum(np.minimum.accumulate(again[::-1])[::-1], time + period)
    following = np.maximum(np.searchsorted(time, deadline), np.arange(1, len(time) + 1)).data
    starts, count = [start := 0], len(time)
    while start < count:
        starts.append(start := following[start])
    return np.array(starts)
