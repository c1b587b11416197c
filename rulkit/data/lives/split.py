"""Cutting a folder's files or a tag's rows into lives."""

import logging
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rulkit.core import Bearing, Skipped
from rulkit.data.checks import some
from rulkit.data.description import Description
from rulkit.data.lives.entry import Entry
from rulkit.data.lives.facts import to_number
from rulkit.data.lives.timeline import Lost, Timeline, timeline
from rulkit.errors import InputError
from rulkit.io.times import Times

log = logging.getLogger(__name__)
_DAY = 86400


class _Span(NamedTuple):
    """When a life was recorded to begin and end, in the seconds of a timeline."""

    entry: Entry
    start: float | None = None
    end: float | None = None
    last: float = math.inf
    """Rows belong to it up to here, which is later than an end that is only a date."""
    removed: float = math.inf
    """Later still, if it stayed in the machine after it had failed."""


@dataclass(frozen=True)
class Life:
    """One bearing's share of a folder or a tag."""

    entry: Entry
    stated: Description
    rows: np.ndarray
    age_s: np.ndarray
    time_s: np.ndarray | None
    zoned: bool
    end_s: float | None
    """Its age at a recorded end that lies after the last row."""
    fitted_s: float | None = None
    removed_s: float | None = None
    """These two are recorded times, like ``time_s``."""
    position: str = ""
    skipped: tuple[Skipped, ...] = ()
    machine: str = ""
    """As the files name it. What the user states comes first."""

    @property
    def bearing(self) -> Bearing:
        """All that is known of it besides its measurements."""
        known = {
            name: vars(self)[name] for name in ("position", "machine", "fitted_s", "removed_s")
        }
        stated = self.entry.facts(self.stated, self.position or self.entry.name)
        return Bearing(self.entry.name, **known | stated)

    @property
    def life_s(self) -> float | None:
        """Its age at failure, if that came after the last row."""
        return self.end_s if self.entry.failed(self.stated.failed) else None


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
        line, lost = timeline(ticks, stated.time.zone)
    elif step_s := entries[0].number("interval_s") or stated.interval_s:
        line, lost = timeline(ticks * float(step_s))
        line = replace(line, step_s=step_s, zero=min(0, line.seconds[0] - step_s))
    elif len(ticks) == 1 and not any(entry.bounds for entry in entries):
        line, lost = timeline(np.ones(1))  # A lone snapshot has no interval to ask for.
    else:
        raise InputError(
            f"{entries[0].folder}: its files are numbered, and nothing gives the seconds from one"
            " number to the next",
            line="interval_s = 600",
        )
    for same in np.flatnonzero(np.diff(line.seconds) == 0):
        first, second = map(place, line.rows[same : same + 2])
        raise InputError(
            f"{second}: has the same {'time' if line.times else 'number'} as {first}; remove one",
            line='pattern = "acc_*.csv" # to pick one series; or state time.zone or time.format',
        )
    return split(entries, line, lost, stated, place)


def split(
    entries: Sequence[Entry],
    line: Timeline,
    lost: Sequence[Lost],
    stated: Description,
    place: Callable[[int], str],
) -> dict[str, Life]:
    """Give each row to the life in which it lies. Rows after the last end are a new one's."""
    if not len(line.rows):
        raise InputError(f"{place(0)}: has no readable time", line='time.format = "%d.%m.%Y %H:%M"')
    spans, found = _spans(entries, line), []
    # The place of each life's first row. A later life takes any rows that two could claim.
    firsts = [_first_row(span, spans[:index], line) for index, span in enumerate(spans)]
    outside = np.ones(len(line.rows), bool)
    for span, following, first, end in zip(
        spans, [*spans[1:], None], firsts, [*firsts[1:], len(outside)], strict=True
    ):
        inside = slice(first, min(end, int(line.seconds.searchsorted(span.last, "right"))))
        outside[inside] = False
        if inside.start < inside.stop:
            found.append(_life(span, following, line[inside], stated))
    if not found:
        raise InputError(f"{entries[0].place or place(0)}: all data lies before the life's start")
    lost = [*lost, Lost(line.rows[outside], "before the life's start", is_loss=False)]
    found[-1] = _with_losses(found[-1], lost, place)
    return _named(found, len(found) > 1 or len(entries) > 1)


def _first_row(span: _Span, earlier: Sequence[_Span], line: Timeline) -> int:
    """A row at the moment of a change is the old bearing's, unless the first life also starts
    with a row."""
    if span.start is None:
        return 0
    is_old = earlier and span.start in (earlier[-1].end, earlier[-1].last)
    is_old = is_old and not (earlier[0].start == line.seconds[0] and "start" in span.entry.bounds)
    return int(np.searchsorted(line.seconds, span.start, "right" if is_old else "left"))


def _bound(entry: Entry, name: str, line: Timeline) -> float | None:
    """A date has no effect on rows that have no times."""
    if not (bound := entry.bounds.get(name)):
        return None
    if line.times is None and to_number(bound.cell) >= 0:
        return to_number(bound.cell) * line.step_s
    if np.isnan(bound.time.wall[0]):
        raise InputError(f"{entry.place}: {name} is {bound.cell!r}; write it as 2024-03-01 14:30")
    return None if line.times is None else float(bound.time.beside(line.times)[0])


def _spans(entries: Sequence[Entry], line: Timeline) -> list[_Span]:
    """Put the lives in order. One without a start begins where the last was removed."""
    spans = [_span(entry, line) for entry in entries]
    spans.sort(key=lambda span: (span.last, 0) if span.start is None else (span.start, 1))
    undated = [span.start is None and span.end is None for span in spans]
    if undated[-2:] == [False, True] and spans[-2].end is None:
        # An undated life cannot come after one that has not ended, so it goes first.
        spans.insert(0, spans.pop())
    for old, new in pairwise(spans):
        if new.start is None and old.end in (None, new.end):
            raise InputError(
                f"{new.entry.place}: has the same folder and columns as {old.entry.place}; give"
                f" each life a start or an end, as a {'date' if line.times else 'number'}"
            )
        if new.start is not None and (new.start == old.start or (old.end or 0) > new.start + _DAY):
            raise InputError(f"{new.entry.place}: this life overlaps that of {old.entry.place}")
    if spans[-1].end is not None:
        newest = spans[-1].entry
        kept = {name: cell for name, cell in newest.cells.items() if name != "failure_date"}
        spans.append(_Span(Entry(newest.position, newest.folder, kept, outcome=("failed", "no"))))
    starts = [line.zero, *(span.removed for span in spans)]
    return [
        span._replace(start=start) if span.start is None else span
        for span, start in zip(spans, starts, strict=False)
    ]


def _span(entry: Entry, line: Timeline) -> _Span:
    ending = "failure_date" if "failure_date" in entry.bounds else "end"
    start, end, removed = (_bound(entry, name, line) for name in ("start", ending, "end"))
    last = math.inf if end is None else end
    if end is not None and entry.bounds[ending].whole_day:
        last += _DAY - 0.001
    if start is not None and last <= start:
        raise InputError(f"{entry.place}: the life ends before it starts")
    return _Span(entry, start, end, last, max(last, removed or last))


def _life(span: _Span, following: _Span | None, line: Timeline, stated: Description) -> Life:
    """Count the ages from the start, or else so that no later row changes an earlier age."""
    entry, seconds = span.entry, line.seconds
    if span.start is None:
        age_s = seconds - seconds[0] + (entry.number("interval_s") or stated.interval_s or 1)
    else:
        age_s = seconds - span.start
    if age_s[0] == 0:  # Methods divide by the age, so the first row is given one second.
        age_s = np.maximum(age_s, 1 + age_s / 2)
    later = 0 if span.end is None else span.end - seconds[-1]
    end_s = float(age_s[-1] + later) if later > 0 else None
    if not line.times:
        return Life(entry, stated, line.rows, age_s, None, False, end_s)
    removed_s = span.removed if "end" in entry.bounds else None
    if not removed_s and following and "start" in following.entry.bounds:
        removed_s = following.start
    fitted_s = None if span.start == line.zero else span.start
    return Life(
        entry, stated, line.rows, age_s, seconds, line.times.zoned, end_s, fitted_s, removed_s
    )


def _with_losses(life: Life, lost: Sequence[Lost], place: Callable[[int], str]) -> Life:
    """Tell a life of the rows that were lost. Those that were written last cost its newest data."""
    for loss in lost:
        if len(loss.rows):
            age_s = float(life.age_s[-1 if loss.rows.max() > life.rows.max() else 0])
            cost = (len(loss.rows), age_s) if loss.is_loss else ()
            life = replace(life, skipped=(*life.skipped, Skipped(loss.message(place), *cost)))
    return life


def _named(found: list[Life], several: bool) -> dict[str, Life]:
    """A name that several lives share stays with the newest."""
    named = {}
    for number, life in enumerate(found, 1):
        entry = life.entry
        if any(later.entry.name == entry.name for later in found[number:]):
            entry = replace(entry, name=f"{entry.name} life {number}")
        named[entry.name] = replace(life, entry=entry, position=entry.position) if several else life
    return named


def warn_if_unsaid(entry: Entry, failed: str | None, root: object) -> None:
    """Tell a program that goes on to fit why it will find no failure."""
    if entry.failed(failed) is None:
        _warn_once(
            f"{root}: nothing says which bearings failed, so they count as running. To fit on them,"
            ' pass failed="all" or failed="none" to the source, or add a column failed'
        )


@cache
def _warn_once(message: str) -> None:
    log.warning("%s", message)


def check_outcomes(entries: Iterable[Entry], failed: str | None, root: object) -> None:
    """Refuse to train on bearings of which nothing says whether they failed."""
    if not (unknown := [entry for entry in entries if entry.failed(failed) is None]):
        return
    clues = [f" ({e.place}: {e.outcome[0]} is {e.outcome[1]!r})" for e in unknown if e.outcome[0]]
    raise InputError(
        f"{root}: nothing says whether {some([e.name for e in unknown], 4)} failed"
        f"{''.join(clues[:1])}. Give each yes or no in a column failed of runs.csv or of the"
        " table, or set data.failed=all if all ran until they failed",
        line='failed = "all" # or "none"',
    )
