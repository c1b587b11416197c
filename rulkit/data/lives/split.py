"""Cutting a folder's files or a tag's rows into lives."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from rulkit.core import Bearing, Skipped
from rulkit.data.description import Description
from rulkit.data.lives.entry import Entry
from rulkit.data.lives.facts import to_number
from rulkit.data.lives.timeline import DAY_S, Lost, Timeline
from rulkit.errors import InputError
from rulkit.io.times import Times


class Life:
    """One bearing's share of a folder or a tag. Its moments are in the seconds of a timeline."""

    position = ""
    """The folder or tag under which it follows or precedes other lives."""
    skipped: tuple[Skipped, ...] = ()

    def __init__(self, entry: Entry, line: Timeline, stated: Description) -> None:
        self.entry = entry
        self.line = line
        self.stated = stated
        self.start = self._moment("start")
        self.removed = self._moment("end")
        ending = "failure_date" if "failure_date" in entry.bounds else "end"
        self.end = self._moment(ending)
        self.last = math.inf if self.end is None else self.end
        """Rows belong to it up to here, which is later than an end that is only a date."""
        if self.end is not None and entry.bounds[ending].whole_day:
            self.last += DAY_S - 0.001
        if self.start is not None and self.last <= self.start:
            raise InputError(f"{entry.place}: the life ends before it starts")
        # A bearing may stay in the machine after it has failed.
        self.removed = self.removed and max(self.removed, self.last)

    def _moment(self, name: str) -> float | None:
        """A date has no effect on rows that have no times."""
        if not (bound := self.entry.bounds.get(name)):
            return None
        if not self.line.times and to_number(bound.cell) >= 0:
            return to_number(bound.cell) * self.line.step_s
        if np.isnan(bound.time.wall[0]):
            raise InputError(
                f"{self.entry.place}: {name} is {bound.cell!r}; write it as 2024-03-01 14:30"
            )
        return float(bound.time.beside(self.line.times)[0]) if self.line.times else None

    def take(self, inside: slice) -> None:
        """Take these of the timeline's rows, and count their ages.

        Without a start, they are counted so that no later row changes an earlier age.
        """
        self.inside = inside
        self.rows = self.line.rows[inside]
        seconds = self.line.seconds[inside]
        if (start := self.line.zero if self.start is None else self.start) is None:
            self.age_s = seconds - seconds[0] + (self.entry.interval_s(self.stated) or 1)
        else:
            self.age_s = seconds - start
        if self.age_s[0] == 0:  # Methods divide by the age, so the first row is given one second.
            self.age_s = np.maximum(self.age_s, 1 + self.age_s / 2)
        self.time_s = seconds if self.line.times else None
        self.zoned = bool(self.line.times and self.line.times.zoned)
        self._time_after_rows = (self.end or -math.inf) - seconds[-1]

    @property
    def bearing(self) -> Bearing:
        """All that is known of it besides its measurements."""
        facts = self.entry.facts(self.stated, self.position or self.entry.name)
        if self.line.times:
            facts |= {"fitted_s": self.start, "removed_s": self.removed}
        return Bearing(self.entry.name, position=self.position, **facts)

    @property
    def life_s(self) -> float | None:
        """Its age at failure, if that came after the last row."""
        if self._time_after_rows > 0 and self.entry.failed(self.stated.failed):
            return float(self.age_s[-1] + self._time_after_rows)
        return None


def lives(
    entries: Sequence[Entry],
    ticks: Times | np.ndarray,
    stated: Description,
    place: Callable[[int], str],
) -> dict[str, Life]:
    """Cut a folder's files, given by their times or numbers in any order, into its lives.

    ``entries`` are all those of the folder and one choice of columns. ``place`` names a file.
    """
    if isinstance(ticks, Times):
        line = Timeline(ticks, stated.time.zone)
    elif step_s := entries[0].interval_s(stated):
        line = Timeline(ticks * float(step_s))
        line.step_s = step_s
        line.zero = min(0, line.seconds[0] - step_s)
    elif len(ticks) == 1 and not entries[0].bounds:
        line = Timeline(np.ones(1))  # A lone snapshot has no interval to ask for.
    else:
        raise InputError(
            f"{entries[0].folder}: its files are numbered, and nothing gives the seconds from one"
            " number to the next",
            line="interval_s = 600",
        )
    for same in np.flatnonzero(np.diff(line.seconds) == 0):
        first, second = map(place, line.rows[same : same + 2])
        raise InputError(
            f"{second}: has the same time or number as {first}; remove one",
            line='pattern = "acc_*.csv" # to pick one series; or state time.zone or time.format',
        )
    return split(entries, line, stated, place)


def split(
    entries: Sequence[Entry], line: Timeline, stated: Description, place: Callable[[int], str]
) -> dict[str, Life]:
    """Give each row to the life in which it lies. Rows after the last end are a new one's."""
    if not len(line.rows):
        raise InputError(f"{place(0)}: has no readable time", line='time.format = "%d.%m.%Y %H:%M"')
    recorded = _in_order([Life(entry, line, stated) for entry in entries])
    firsts: list[Any] = [line.seconds.searchsorted(recorded[0].start or -math.inf)]
    for old, new in pairwise(recorded):
        # A row at the very moment of a change is the old bearing's, unless lives start with a row.
        starts_with_row = recorded[0].start == line.seconds[0] and "start" in new.entry.bounds
        side = "right" if new.start in (old.end, old.last) and not starts_with_row else "left"
        firsts.append(line.seconds.searchsorted(new.start, side))  # type: ignore[call-overload]
    found = []
    outside = np.ones(len(line.rows), bool)
    for life, (first, stop) in zip(recorded, pairwise([*firsts, len(outside)]), strict=True):
        if first < (stop := min(stop, line.seconds.searchsorted(life.last, "right"))):
            life.take(slice(first, stop))
            outside[life.inside] = False
            found.append(life)
    if not found:
        raise InputError(f"{entries[0].place}: all data lies before the life's start")
    newest = found[-1]
    for loss in [*line.lost, Lost(line.rows[outside], "before the life's start", False)]:
        if len(loss.rows):
            # Lost rows that were written last cost the newest data.
            age_s = float(newest.age_s[-1 if loss.rows.max() > newest.rows.max() else 0])
            cost = (len(loss.rows), age_s) if loss.is_loss else ()
            newest.skipped += (Skipped(loss.message(place), *cost),)
    return _named(found, len(found) > 1 or len(entries) > 1)


def _in_order(recorded: list[Life]) -> list[Life]:
    """Put the lives in order. One without a start begins where the last was removed."""
    if all(life.start or life.end for life in recorded):
        recorded.sort(key=lambda life: (life.start or life.end, life.last))
    if (newest := recorded[-1]).end:
        entry = newest.entry
        running = replace(entry, name=entry.position, bounds={}, outcome=("failed", "no"))
        recorded.append(Life(running, newest.line, newest.stated))
    for old, new in pairwise(recorded):
        old.removed = old.removed or new.start
        new.start = new.start or old.removed or old.last
        is_after = (old.start or -math.inf) < new.start < new.last
        if not is_after or (old.end or 0) > new.start + DAY_S:
            raise InputError(
                f"{new.entry.place}: this life overlaps that of {old.entry.place}; give each a"
                f" start or an end, as a {'date' if new.line.times else 'number'}"
            )
    return recorded


def _named(found: list[Life], are_several: bool) -> dict[str, Life]:
    """A name that several lives share stays with the newest."""
    for number, life in enumerate(found if are_several else (), 1):
        life.position = life.entry.position
        name = life.entry.name
        if any(later.entry.name == name for later in found[number:]):
            life.entry = replace(life.entry, name=f"{name} life {number}")
    return {life.entry.name: life for life in found}
