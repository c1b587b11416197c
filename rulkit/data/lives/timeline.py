"""Putting a folder's files or a tag's rows in time order, without the wrongly dated."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rulkit.io.times import Times, zone_offsets

_DAY, _YEAR = 86400, 365.25 * 86400


class Lost(NamedTuple):
    """Rows that were passed over for one cause."""

    rows: np.ndarray
    cause: str
    is_loss: bool = True
    """False if they were never the bearing's."""

    def message(self, place: Callable[[int], str]) -> str:
        """Name the first of the rows, their number and the cause."""
        more = f" and {len(self.rows) - 1} more" if len(self.rows) > 1 else ""
        return f"{place(self.rows.min())}{more}: passed over: {self.cause}"


@dataclass(frozen=True)
class Timeline:
    """Rows in time order."""

    rows: np.ndarray
    seconds: np.ndarray
    """Each row's time since 1970 or, if the rows have no ``times``, its age."""
    times: Times | None
    """Those of all rows, as they were given."""
    step_s: float = 1.0
    """Without times, the seconds in one unit of a start or an end."""
    zero: float | None = None
    """Where a life without a start begins, if that is known."""

    def __getitem__(self, kept: np.ndarray | slice) -> "Timeline":
        return replace(self, rows=self.rows[kept], seconds=self.seconds[kept])


def timeline(
    ticks: Times | np.ndarray, zone: str | None = None, series: np.ndarray | None = None
) -> tuple[Timeline, list[Lost]]:
    """Sort times or ages, without those that are missing or that a wrong clock wrote.

    ``series`` numbers the tags among the rows, each of which may log any one time.
    """
    times = ticks if isinstance(ticks, Times) else None
    seconds = ticks.seconds if isinstance(ticks, Times) else ticks
    if not (is_sorted := (seconds[1:] > seconds[:-1]).all()) and times and zone:
        seconds = seconds + _repeated_hour(times, zone, series)
    line, lost = Timeline(np.arange(len(seconds)), seconds, times), []
    if (blank := ~np.isfinite(seconds)).any():
        lost.append(Lost(line.rows[blank], "no readable time"))
        line = line[~blank]
    if not is_sorted:
        line = line[np.argsort(line.seconds, kind="stable")]
    if times and len(line.rows) and (wrong := strays(line.seconds)).any():
        lost.append(Lost(line.rows[wrong], "a time in the future, or far from the others"))
        line = line[~wrong]
    return line, lost


def _repeated_hour(times: Times, zone: str, series: np.ndarray | None) -> np.ndarray:
    """Return the seconds to add to each row, where a zone's clocks show an hour for a second time.

    A row is of the second pass if its series has already shown its time, or has gone back.
    """
    import polars as pl

    later = times.offset - zone_offsets(times.wall, zone, second_pass=True)
    direction = -1 if times.wall[0] > times.wall[-1] else 1  # Some exports start with the newest.
    rows = np.flatnonzero(later > 0)[::direction]
    frame = pl.DataFrame({"t": times.wall[rows], "series": 0 if series is None else series[rows]})
    shown = pl.col("t")
    is_again = ~shown.is_first_distinct() | (shown.diff() < 0).fill_null(False).cum_max()
    again = rows[frame.select(is_again.over("series", shown // _DAY)).to_series().to_numpy()]
    return np.where(np.isin(np.arange(len(later)), again), later, 0)


def strays(seconds: np.ndarray) -> np.ndarray:
    """Mark the times that a wrong clock wrote, among times that are in order.

    A gap alone may be a real stop. Strays lie in the future while the others do not. Or they lie
    over ten years before the rest, or over a year if they start on New Year's Day, as clocks do
    after a reset.

    >>> strays(np.array([9.0, 1.70e9, 1.70e9 + 60, 1.76e9, 4e9])).tolist()
    [True, False, False, False, True]
    """
    # The day to spare allows for a wall clock in another zone.
    start, end = 0, int(seconds.searchsorted(time.time() + _DAY))
    steps = np.diff(seconds)
    # A series that runs on at its usual pace is a simulation, or this computer's clock is wrong.
    if not end or (end + 1 < len(seconds) and steps[end - 1] < 5 * np.median(steps[steps > 0])):
        end = len(seconds)
    for gap in np.flatnonzero(steps[: end - 1] > _YEAR).tolist():
        day = np.datetime64(int(seconds[start]), "s").astype("datetime64[D]")
        if steps[gap] > 10 * _YEAR or (str(day).endswith("01-01") and 5 * gap < end):
            start = gap + 1
    return (seconds < seconds[start]) | (seconds > seconds[end - 1])
