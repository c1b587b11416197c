"""Between running time and the calendar."""

import math
from statistics import NormalDist

import numpy as np

HOUR_S = 3600
DAY_S = 86400
RECENT_S = 28 * DAY_S
"""Whole weeks, so that weekends have their true share."""
LEAST_PATIENCE_S = 2 * DAY_S
"""A daily export may be a day old, and its logger in another time zone."""
_NORMAL = NormalDist()


def hourly_log(earlier: np.ndarray, age_s: np.ndarray, running: np.ndarray | int) -> np.ndarray:
    """Extend a log ``(rows, 2)`` of the age and the running time up to it.

    It keeps its first row and the last row of each hour, for at least eight weeks.
    """
    start = earlier[-1] if len(earlier) else (age_s[0], 0)
    running_s = start[1] + np.cumsum(np.diff(age_s, prepend=start[0]) * running)
    rows = np.concatenate([earlier, np.stack([age_s, running_s], 1)])
    kept = np.diff(rows[:, 0] // HOUR_S, append=math.inf) > 0
    kept[0] = True
    return rows[kept][-2 * RECENT_S // HOUR_S :]


def running_share(log: np.ndarray) -> float:
    """The share of time that the machine ran, in the four weeks up to its last running row.

    So a machine that stands still now is planned for as if it started again at once.

    >>> hours = hourly_log(np.empty((0, 2)), 3600 * np.arange(6.0), np.array([1, 0, 0, 1, 1, 0]))
    >>> running_share(hours)
    0.5
    """
    age_s, running_s = log.T
    last = running_s.argmax()
    if last == 0:
        return 1.0
    start_s = max(age_s[0], age_s[last] - RECENT_S)
    ran_s = running_s[last] - np.interp(start_s, age_s, running_s)
    return round(float(ran_s / (age_s[last] - start_s)), 9)


def patience_s(age_s: np.ndarray) -> float:
    """How long a silence may last, by this bearing's own rhythm, before its data has stopped.

    A gap that came twice lately, such as a weekend, belongs to the rhythm. One outage does not.

    >>> patience_s(DAY_S * np.array([1.0, 2, 5, 6, 7, 10, 11, 40, 41])) / DAY_S
    4.5
    """
    first = min(int(np.searchsorted(age_s, age_s[-1] - 2 * RECENT_S)), max(len(age_s) - 12, 0))
    gaps = np.sort(np.diff(age_s[first:]))
    if not len(gaps):
        return RECENT_S
    return float(max(LEAST_PATIENCE_S, 2.5 * gaps[(len(gaps) - 1) // 2], 1.5 * gaps[-2:][0]))


def failure_chance(running_s: float, low_s: float, median_s: float, high_s: float) -> float:
    """The chance of failing within this running time, from the 5%, 50% and 95% quantiles.

    Each half of the distribution is taken to be log-normal.

    >>> [round(failure_chance(time, 1, 10, 40), 2) for time in (0, 1, 10, 40)]
    [0.0, 0.05, 0.5, 0.95]
    """
    if running_s <= 0:
        return 0.0
    time, low, median, high = (math.log(max(s, 1e-3)) for s in (running_s, low_s, median_s, high_s))
    spread = median - low if time < median else high - median
    return _NORMAL.cdf(_NORMAL.inv_cdf(0.95) * (time - median) / max(spread, 1e-9))
