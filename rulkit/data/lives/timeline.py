"""Putting a folder's files or a tag's rows in time order, without the wrongly dated."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rulkit.io.times import Times, zone_offsets

DAY_S = 86400
_YEAR_S = 365.25 * 86400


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


class Timeline:
    """Times or ages in order, without those that are missing or that a wrong clock wrote."""

    step_s: float = 1.0
    """Without times, the seconds in one unit of a start or an end."""
    zero: float | None = None
    """Where a life without a start begins, if that is known."""

    def __init__(
        self, ticks: Times | np.ndarray, zone: str | None = None, series: np.ndarray | None = None
    ) -> None:
        """``series`` numbers the tags among the rows, each of which may log any one time."""
        self.times = ticks if isinstance(ticks, Times) else None
        self.seconds = ticks.seconds if isinstance(ticks, Times) else ticks
        """Each row's time since 1970 or, if the rows have no ``times``, its age."""
        self.rows = np.arange(len(self.seconds))
        self.lost: list[Lost] = []
        self.may_repeat = not (self.seconds[1:] > self.seconds[:-1]).all()
        if self.may_repeat:
            if self.times and zone:
                self.seconds = self.seconds + _repeated_hour(self.times, zone, series)
            self.keep(np.argsort(self.seconds, kind="stable"))
        self.drop(~np.isfinite(self.seconds), "no readable time")
        if self.times and len(self.rows):
            self.drop(strays(self.seconds), "a time in the future, or far from the others")

    def keep(self, places: np.ndarray) -> None:
        """Keep the rows at these places only."""
        self.rows = self.rows[places]
        self.seconds = self.seconds[places]

    def drop(self, marked: np.ndarray, cause: str, is_loss: bool = True) -> None:
        """Pass the marked rows over, and note why."""
        if marked.any():
            self.lost.append(Lost(self.rows[marked], cause, is_loss))
            self.keep(~marked)


def _repeated_hour(times: Times, zone: str, series: np.ndarray | None) -> np.ndarray:
    """Return the seconds to add to each row, where a zone's clocks show an hour for a second time.

    The second pass begins when a series goes back to a time that it has already reached.
    """
    later = times.offset - zone_offsets(times.wall, zone, second_pass=True)
    direction = -1 if times.wall[0] > times.wall[-1] else 1  # Some exports start with the newest.
    reached: dict[object, float] = {}
    for row in np.flatnonzero(later > 0)[::direction]:
        night = times.wall[row] // DAY_S, series is None or series[row]
        if times.wall[row] > reached.get(night, 0):
            reached[night] = times.wall[row]
            later[row] = 0
        else:
            reached[night] = math.inf
    return np.fmax(later, 0)


def strays(seconds: np.ndarray) -> np.ndarray:
    """Mark the times that a wrong clock wrote, among times that are in order.

    A gap alone may be a real stop. Strays lie in the future while the others do not. Or they lie
    over ten years before the rest, or over a year if they start on New Year's Day, as clocks do
    after a reset.

    >>> strays(np.array([9.0, 1.70e9, 1.70e9 + 60, 1.76e9, 4e9])).tolist()
    [True, False, False, False, True]
    """
    # The day to spare allows for a wall clock in another zone.
    start = 0
    end = int(seconds.searchsorted(time.time() + DAY_S))
    steps = np.diff(seconds)
    # A series that runs on at its usual pace is a simulation, or this computer's clock is wrong.
    if not end or (end + 1 < len(seconds) and steps[end - 1] < 5 * np.median(steps[steps > 0])):
        end = len(seconds)
    for gap in np.flatnonzero(steps[: end - 1] > _YEAR_S).tolist():
        is_reset = str(np.datetime64(int(seconds[start]), "s"))[5:10] == "01-01" and 5 * gap < end
        if is_reset or steps[gap] > 10 * _YEAR_S:
            start = gap + 1
    return (seconds < seconds[start]) | (seconds > seconds[end - 1])
